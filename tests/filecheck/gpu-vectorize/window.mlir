// RUN: localmath-opt %s -p gpu-vectorize | filecheck %s

// Four items of a column load five elements, and load again what they have stored. Nine rows make three windows,
// which fit one block of 4 by 64 threads.
// CHECK:         plan.kernel "down" [0, 0, 0, 0] to [1, 1, 4, 64]
// CHECK-COUNT-5: memref.load %u[
// CHECK-NOT:     memref.load
// CHECK-COUNT-4: memref.store {{.*}} %v[
// CHECK-COUNT-4: memref.load %v[
// CHECK:         scf.for
builtin.module attributes {plan.options = #law.options<target = "cuda", grain = 1>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field", rank = 2> : memref<10x7xf32>
  %v = plan.memory "v" <dtypes = ["float32"], role = "field", rank = 2> : memref<10x7xf32>
  plan.entry "run" {
    plan.kernel "down" [1, 0] to [10, 7] attributes {plan.independent = true} {
    ^bb0(%i: index, %j: index):
      %above = affine.apply affine_map<(d0) -> (d0 + -1)> (%i)
      %a = memref.load %u[%above, %j] : memref<10x7xf32>
      %b = memref.load %u[%i, %j] : memref<10x7xf32>
      %difference = arith.subf %b, %a : f32
      memref.store %difference, %v[%i, %j] : memref<10x7xf32>
      %back = memref.load %v[%i, %j] : memref<10x7xf32>
      memref.store %back, %v[%i, %j] : memref<10x7xf32>
    }
  }
}
