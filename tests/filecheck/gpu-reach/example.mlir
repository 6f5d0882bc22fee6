// RUN: localmath-opt %s -p 'gpu-reach' | filecheck %s

// The first row is made from the second, at columns that wrap.
// CHECK: plan.reach = {{.}}["u", false, [1 : i64, 2 : i64], [0 : i64, 8 : i64]], ["u", true, [0 : i64, 1 : i64], [2 : i64, 6 : i64]]]
builtin.module attributes {plan.options = #law.options<target = "cuda">} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field", rank = 2> : memref<8x8xf32>
  plan.entry "run" {
    plan.kernel "edge" [0, 2] to [1, 6] {
    ^bb0(%i: index, %j: index):
      %below = affine.apply affine_map<(d0) -> (d0 + 1)> (%i)
      %east = affine.apply affine_map<(d0) -> ((d0 + 1) mod 8)> (%j)
      %value = memref.load %u[%below, %east] : memref<8x8xf32>
      memref.store %value, %u[%i, %j] : memref<8x8xf32>
    }
  }
}
