// RUN: localmath-opt %s -p cpu-roll | filecheck %s

// Every item reads a row that may lie far away.
// CHECK: plan.map "snapshot"
// CHECK: plan.map "shift"
builtin.module attributes {plan.options = #law.options<>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field", rank = 2> : memref<100x64xf32>
  plan.entry "run" {
    %old = plan.memory "snapshot" <dtypes = ["float32"], rank = 2> : memref<100x64xf32>
    plan.map "snapshot" [0, 0] to [100, 64] of [100, 64] {
    ^bb0(%m: index, %n: index):
      %x = memref.load %u[%m, %n] : memref<100x64xf32>
      memref.store %x, %old[%m, %n] : memref<100x64xf32>
    }
    plan.map "shift" [1, 0] to [100, 64] of [100, 64] {
    ^bb0(%i: index, %j: index):
      %above = affine.apply affine_map<(d0) -> (d0 floordiv 2)> (%i)
      %y = memref.load %old[%above, %j] : memref<100x64xf32>
      memref.store %y, %u[%i, %j] : memref<100x64xf32>
    }
  }
}
