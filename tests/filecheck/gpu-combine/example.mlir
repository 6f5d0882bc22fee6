// RUN: localmath-opt %s -p 'gpu-combine' | filecheck %s

// CHECK: plan.kernel "histogram" [0, 0] to [1024, 256]
// CHECK: %[[COPY:\w+]] = memref.alloca() {{.*}}: memref<16xi32, 3 : i64>
// CHECK: plan.collective "sync_block"
// CHECK: memref.atomic_rmw{{.*}}%[[COPY]]
// CHECK: plan.collective "shuffle"
// CHECK: memref.atomic_rmw{{.*}}%total
// CHECK: plan.collective "sync_block"
// CHECK: memref.atomic_rmw{{.*}}%bins
builtin.module attributes {plan.options = #law.options<target = "cuda">} {
  %key = plan.memory "key" <dtypes = ["int32"], role = "field"> : memref<1000000xi32>
  %bins = plan.memory "bins" <dtypes = ["int32"], role = "field"> : memref<16xi32>
  %total = plan.memory "total" <dtypes = ["int32"], role = "field"> : memref<1xi32>
  plan.entry "run" {
    plan.kernel "histogram" [0] to [1000000] {
    ^bb0(%i: index):
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : i32
      %k = memref.load %key[%i] : memref<1000000xi32>
      %bin = arith.index_cast %k : i32 to index
      %a = "memref.atomic_rmw"(%one, %bins, %bin) <{kind = 1 : i64}> : (i32, memref<16xi32>, index) -> i32
      %b = "memref.atomic_rmw"(%k, %total, %zero) <{kind = 1 : i64}> : (i32, memref<1xi32>, index) -> i32
    }
  }
}
