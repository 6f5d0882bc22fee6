// RUN: localmath-opt %s -p cpu-nest | filecheck %s

// Only the points past the diagonal act, unless there is a store outside the test.
// CHECK-LABEL: plan.kernel "upper"
// CHECK:      scf.for
// CHECK:        arith.maxsi
// CHECK:        scf.for
// CHECK-NEXT:     arith.constant true
// CHECK-LABEL: plan.kernel "all"
// CHECK:      affine.for %{{.*}} = 0 to 64
// CHECK-NEXT:   affine.for %{{.*}} = 0 to 64
// CHECK-NEXT:     arith.cmpi sgt
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %a = plan.buffer "a" <role = "field", dtype = "bool", shape = [64, 64], strides = [64, 1]> : memref<64x64xi8>
  plan.entry "run" {
    plan.kernel "upper" [0, 0] to [64, 64] {
    ^bb0(%i: index, %j: index):
      %is_upper = arith.cmpi sgt, %j, %i : index
      %one = arith.constant 1 : i8
      scf.if %is_upper {
        memref.store %one, %a[%i, %j] : memref<64x64xi8>
      }
    }
    plan.kernel "all" [0, 0] to [64, 64] {
    ^bb0(%i: index, %j: index):
      %is_upper = arith.cmpi sgt, %j, %i : index
      %one = arith.constant 1 : i8
      scf.if %is_upper {
        memref.store %one, %a[%i, %j] : memref<64x64xi8>
      }
      memref.store %one, %a[%i, %j] : memref<64x64xi8>
    }
  }
}
