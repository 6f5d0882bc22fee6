// RUN: localmath-opt %s -p 'cpu-skew' | filecheck %s

// CHECK: %passed = plan.memory "passed"
// CHECK: plan.repeat while 6 {
// CHECK:   plan.repeat while {{.*}} {plan.whole = true}
// CHECK:     plan.kernel "postpone"
// CHECK:     plan.kernel "postpone"
// CHECK:   plan.kernel "rows"
// CHECK:     scf.for
// CHECK:       scf.for
// CHECK:         memref.store {{.*}} %v[
// CHECK:         memref.store {{.*}} %u[
builtin.module attributes {plan.options = #law.options<tile = 4>, plan.words = array<i64: 0, 0, 0, 0, 0, 0, 0>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %v = plan.memory "v" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.repeat while 6 {
      plan.map "shift" [0] to [63] of [64] {
      ^bb0(%i: index):
        %east = affine.apply affine_map<(d0) -> (d0 + 1)> (%i)
        %value = memref.load %u[%east] : memref<64xf32>
        memref.store %value, %v[%i] : memref<64xf32>
      }
      plan.map "back" [0] to [64] of [64] {
      ^bb0(%i: index):
        %value = memref.load %v[%i] : memref<64xf32>
        memref.store %value, %u[%i] : memref<64xf32>
      }
    }
  }
}
