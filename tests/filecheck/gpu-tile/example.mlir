// RUN: localmath-opt %s -p 'gpu-tile' | filecheck %s

// Four tiles have a block each. All of a round's loads come before its stores.
// CHECK: plan.kernel "tiles" [0] to [1024]
// CHECK:   %[[TILE:\w+]] = memref.alloca() : memref<258xf32, 3 : i64>
// CHECK:   memref.load %u[
// CHECK:   scf.for
// CHECK:     memref.load %[[TILE]][
// CHECK:     plan.collective "sync_block"
// CHECK:     memref.store {{.*}} %[[TILE]][
// CHECK:     plan.collective "sync_block"
// CHECK:   memref.store {{.*}} %v[
builtin.module attributes {plan.options = #law.options<target = "cuda">} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %v = plan.memory "v" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.tiles <extents = [16], periodic = [true], rounds = 2> carried %u : memref<64xf32> spares %v : memref<64xf32> {
      plan.map "shift" [0] to [64] of [64] {
      ^bb0(%i: index):
        %port = plan.port <law = "unique", target = "u", strategy = "direct", writes = {shape = [64]}> into %u : memref<64xf32> at %i
        %east = affine.apply affine_map<(d0) -> ((d0 + 1) mod 64)> (%i)
        %value = memref.load %u[%east] : memref<64xf32>
        plan.emit %port[%i] = %value : f32
      }
    }
  }
}
