// RUN: localmath-opt %s -p fold-by-logs | filecheck %s

// One thread needs no log.
// CHECK-NOT: plan.repeat
// CHECK: plan.kernel "fold" [0] to [1]
// CHECK:   plan.fold <method = "serial"
// CHECK:   plan.sweep
// CHECK:     plan.emit
builtin.module attributes {plan.options = #law.options<threads = 2>} {
  %key = plan.memory "key" <dtypes = ["int64"], role = "field"> : memref<4096xi64>
  %bins = plan.memory "bins" <dtypes = ["float32"], role = "field"> : memref<8xf32>
  plan.entry "run" {
    %sum = plan.fold <method = "logged", writes = {shape = [8], least = 1}, kinds = ["addf"]> into %bins : memref<8xf32>
    plan.map "fold" [0] to [4096] of [4096] {
    ^bb0(%i: index):
      %one = arith.constant 1.0 : f32
      %k = memref.load %key[%i] : memref<4096xi64>
      %bin = arith.index_cast %k : i64 to index
      plan.emit %sum[%bin] = %one : f32
    }
    plan.commit %sum
  }
}
