// RUN: localmath-opt %s --verify-diagnostics -p gpu-tile

builtin.module attributes {plan.options = #law.options<target = "cuda">} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field", rank = 2> : memref<4x300xf32>
  plan.entry "run" {
    // expected-error @+1 {{at most 256 columns}}
    plan.tiles <extents = [4, 300], periodic = [false, false]> {
      plan.map "fill" [0, 0] to [4, 300] of [4, 300] {
      ^bb0(%i: index, %j: index):
        %port = plan.port <law = "unique", target = "u", strategy = "direct", writes = {shape = [4, 300]}> into %u : memref<4x300xf32> at %i, %j
        %one = arith.constant 1.0 : f32
        plan.emit %port[%i, %j] = %one : f32
      }
    }
  }
}
