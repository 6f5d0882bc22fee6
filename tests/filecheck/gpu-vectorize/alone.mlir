// RUN: localmath-opt %s -p gpu-vectorize | filecheck %s

// Rows that are not aligned still go four at a time.
// CHECK:     plan.kernel "odd_rows" [0, 0] to [2, 63]
// CHECK-NOT: plan.wide
// CHECK:     plan.kernel "only_shifted" [1] to [64]
// CHECK-NOT: plan.wide
builtin.module attributes {plan.options = #law.options<target = "cuda", grain = 1>} {
  %w = plan.memory "w" <dtypes = ["float32"], role = "field", rank = 2> : memref<8x63xf32>
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %v = plan.memory "v" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.kernel "odd_rows" [0, 0] to [8, 63] attributes {plan.independent = true} {
    ^bb0(%i: index, %j: index):
      %one = arith.constant 1.0 : f32
      memref.store %one, %w[%i, %j] : memref<8x63xf32>
    }
    plan.kernel "only_shifted" [1] to [64] attributes {plan.independent = true} {
    ^bb0(%i: index):
      %left = affine.apply affine_map<(d0) -> (d0 + -1)> (%i)
      %a = memref.load %u[%left] : memref<64xf32>
      memref.store %a, %v[%i] : memref<64xf32>
    }
  }
}
