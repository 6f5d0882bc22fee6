// RUN: localmath-opt %s -p 'gpu-vectorize' | filecheck %s

// Items 4 to 63 make 15 vectors, and three are left.
// CHECK: plan.kernel "differences" [0] to [18]
// CHECK: plan.skew %u
// CHECK: plan.wide "load" %{{\w+}} at %u[%{{\w+}}] : memref<4xf32>, memref<64xf32>
// CHECK: plan.wide "store" %{{\w+}} at %v[%{{\w+}}] : memref<4xf32>, memref<64xf32>
// CHECK: scf.for
builtin.module attributes {plan.options = #law.options<target = "cuda", grain = 1>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %v = plan.memory "v" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.kernel "differences" [1] to [64] attributes {plan.independent = true} {
    ^bb0(%i: index):
      %left = affine.apply affine_map<(d0) -> (d0 + -1)> (%i)
      %a = memref.load %u[%left] : memref<64xf32>
      %b = memref.load %u[%i] : memref<64xf32>
      %difference = arith.subf %b, %a : f32
      memref.store %difference, %v[%i] : memref<64xf32>
    }
  }
}
