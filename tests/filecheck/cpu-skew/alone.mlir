// RUN: localmath-opt %s -p cpu-skew | filecheck %s

// The first axis wraps; a step that cannot wait reads the field; a pin has spoken.
// CHECK-NOT: postpone
// CHECK: plan.map "wraps"
// CHECK: plan.map "watched"
// CHECK: plan.map "pinned"
builtin.module attributes {plan.options = #law.options<tile = 4>, plan.words = array<i64: 0, 0, 0, 0, 0, 0, 0>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %v = plan.memory "v" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.repeat while 6 {
      plan.map "wraps" [0] to [64] of [64] {
      ^bb0(%i: index):
        %east = affine.apply affine_map<(d0) -> ((d0 + 1) mod 64)> (%i)
        %value = memref.load %u[%east] : memref<64xf32>
        memref.store %value, %v[%i] : memref<64xf32>
      }
      plan.map "back" [0] to [64] of [64] {
      ^bb0(%i: index):
        %value = memref.load %v[%i] : memref<64xf32>
        memref.store %value, %u[%i] : memref<64xf32>
      }
    }
    plan.repeat while 6 {
      plan.map "watched" [0] to [64] of [64] {
      ^bb0(%i: index):
        %value = memref.load %v[%i] : memref<64xf32>
        memref.store %value, %u[%i] : memref<64xf32>
      }
      plan.kernel "watch" [] to [] {
        %first = arith.constant 0 : index
        %value = memref.load %u[%first] : memref<64xf32>
      }
    }
    plan.repeat while 6 attributes {plan.untiled = true} {
      plan.map "pinned" [0] to [64] of [64] {
      ^bb0(%i: index):
        %value = memref.load %v[%i] : memref<64xf32>
        memref.store %value, %u[%i] : memref<64xf32>
      }
    }
  }
}
