// RUN: localmath-opt %s -p 'gpu-merge' | filecheck %s

// The first two write apart. The third reads what they wrote, and the fourth follows it behind a barrier.
// CHECK:     plan.kernel "high" [0, 0] to [5, 32]
// CHECK-NOT: sync_block
// CHECK:     plan.kernel "copy" [0, 0] to [1, 64]
// CHECK:       memref.load %u
// CHECK:       plan.collective "sync_block"
// CHECK:       scf.if
// CHECK:         memref.store {{.*}} %u
// CHECK-NOT: plan.kernel
builtin.module attributes {plan.manifest = {target = "cuda"}} {
  %u = plan.buffer "u" <role = "field", dtype = "int64", shape = [64], strides = [8]> : memref<64xi64>
  %v = plan.buffer "v" <role = "field", dtype = "int64", shape = [64], strides = [8]> : memref<64xi64>
  plan.entry "run" {
    plan.kernel "low" [0, 0] to [2, 32] attributes {plan.on_grid = true, plan.reach = [["u", true, [0, 32]]]} {
    ^bb0(%block: index, %i: index):
      %one = arith.constant 1 : i64
      memref.store %one, %u[%i] : memref<64xi64>
    }
    plan.kernel "high" [0, 0] to [3, 32] attributes {plan.on_grid = true, plan.reach = [["u", true, [32, 64]]]} {
    ^bb0(%block: index, %i: index):
      %one = arith.constant 1 : i64
      %at = affine.apply affine_map<(d0) -> (d0 + 32)> (%i)
      memref.store %one, %u[%at] : memref<64xi64>
    }
    plan.kernel "copy" [0, 0] to [1, 64] attributes {plan.on_grid = true} {
    ^bb0(%block: index, %i: index):
      %value = memref.load %u[%i] : memref<64xi64>
      memref.store %value, %v[%i] : memref<64xi64>
    }
    plan.kernel "again" [0, 0] to [1, 32] attributes {plan.on_grid = true} {
    ^bb0(%block: index, %i: index):
      %one = arith.constant 1 : i64
      memref.store %one, %u[%i] : memref<64xi64>
    }
  }
}
