// RUN: localmath-opt %s -p gpu-combine | filecheck %s

// CHECK:     plan.kernel "many_bins" [0] to [1000000]
// CHECK:     plan.kernel "looks" [0] to [1000000]
// CHECK-NOT: plan.collective
builtin.module attributes {plan.options = #law.options<target = "cuda">} {
  %bins = plan.memory "bins" <dtypes = ["int32"], role = "field"> : memref<1000000xi32>
  plan.entry "run" {
    plan.kernel "many_bins" [0] to [1000000] {
    ^bb0(%i: index):
      %one = arith.constant 1 : i32
      %a = "memref.atomic_rmw"(%one, %bins, %i) <{kind = 1 : i64}> : (i32, memref<1000000xi32>, index) -> i32
    }
    plan.kernel "looks" [0] to [1000000] {
    ^bb0(%i: index):
      %zero = arith.constant 0 : index
      %seen = memref.load %bins[%i] : memref<1000000xi32>
      %a = "memref.atomic_rmw"(%seen, %bins, %zero) <{kind = 1 : i64}> : (i32, memref<1000000xi32>, index) -> i32
    }
  }
}
