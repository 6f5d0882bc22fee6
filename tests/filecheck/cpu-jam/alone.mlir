// RUN: localmath-opt %s -p cpu-jam | filecheck %s

// Each item has its own number of rounds; a C compiler vectorises a sum of integers as it stands.
// CHECK: plan.map "triangle" [0] to [64]
// CHECK: plan.map "integers" [0] to [64]
builtin.module attributes {plan.options = #law.options<grain = 1>} {
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %n = plan.memory "n" <dtypes = ["int64"], role = "field"> : memref<64xi64>
  plan.entry "run" {
    plan.map "triangle" [0] to [64] of [64] {
    ^bb0(%j: index):
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f32
      %total = scf.for %i = %c0 to %j step %c1 iter_args(%so_far = %one) -> (f32) {
        %next = arith.addf %so_far, %so_far : f32
        scf.yield %next : f32
      }
      memref.store %total, %x[%j] : memref<64xf32>
    }
    plan.map "integers" [0] to [64] of [64] {
    ^bb0(%j: index):
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %rounds = arith.constant 100 : index
      %one = arith.constant 1 : i64
      %total = scf.for %i = %c0 to %rounds step %c1 iter_args(%so_far = %one) -> (i64) {
        %next = arith.addi %so_far, %one : i64
        scf.yield %next : i64
      }
      memref.store %total, %n[%j] : memref<64xi64>
    }
  }
}
