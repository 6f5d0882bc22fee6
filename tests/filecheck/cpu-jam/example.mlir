// RUN: localmath-opt %s -p 'cpu-jam' | filecheck %s

// CHECK: plan.map "sums" [0] to [8] of [8]
// CHECK:   memref.alloca() : memref<8xf32>
// CHECK:   scf.for {{.*}} to %{{.*}} {
// CHECK:   } {plan.independent = true}
// CHECK:   scf.for
// CHECK:     scf.for
// CHECK:       memref.load %a[
// CHECK:       arith.addf
builtin.module attributes {plan.options = #law.options<grain = 1>} {
  %a = plan.memory "a" <dtypes = ["float32"], role = "field", rank = 2> : memref<100x64xf32>
  %sum = plan.memory "sum" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.map "sums" [0] to [64] of [64] {
    ^bb0(%j: index):
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %rows = arith.constant 100 : index
      %zero = arith.constant 0.0 : f32
      %total = scf.for %i = %c0 to %rows step %c1 iter_args(%so_far = %zero) -> (f32) {
        %x = memref.load %a[%i, %j] : memref<100x64xf32>
        %next = arith.addf %so_far, %x : f32
        scf.yield %next : f32
      }
      memref.store %total, %sum[%j] : memref<64xf32>
    }
  }
}
