// RUN: localmath-opt %s -p 'gpu-merge' | filecheck %s

// The third kernel's workspace may be the same bytes as the first one's.
// CHECK-NOT: plan.kernel "first"
// CHECK:     plan.kernel "second"
// CHECK:     memref.store %one, %a[%i]
// CHECK:     memref.store %two, %u[%i]
// CHECK:     plan.kernel "third"
builtin.module attributes {plan.manifest = {target = "cuda"}} {
  %u = plan.buffer "u" <role = "field", dtype = "int64", shape = [1], strides = [8]> : memref<1xi64>
  %a = plan.buffer "a" <role = "workspace", dtype = "int64", shape = [1], strides = [8]> : memref<1xi64>
  %b = plan.buffer "b" <role = "workspace", dtype = "int64", shape = [1], strides = [8]> : memref<1xi64>
  plan.entry "run" {
    plan.kernel "first" [0, 0] to [1, 1] attributes {plan.on_grid = true} {
    ^bb0(%block: index, %i: index):
      %one = arith.constant 1 : i64
      memref.store %one, %a[%i] : memref<1xi64>
    }
    plan.kernel "second" [0, 0] to [1, 1] attributes {plan.on_grid = true} {
    ^bb0(%block: index, %i: index):
      %two = arith.constant 2 : i64
      memref.store %two, %u[%i] : memref<1xi64>
    }
    plan.kernel "third" [0, 0] to [1, 1] attributes {plan.on_grid = true} {
    ^bb0(%block: index, %i: index):
      %three = arith.constant 3 : i64
      memref.store %three, %b[%i] : memref<1xi64>
    }
  }
}
