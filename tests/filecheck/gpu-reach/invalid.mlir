// RUN: localmath-opt %s --verify-diagnostics -p gpu-reach

builtin.module attributes {plan.options = #law.options<target = "cuda">} {
  plan.entry "run" {
    // expected-error @+1 {{[pass_order] gpu-reach takes a plan that has no plan.map}}
    plan.map "empty" [0] to [8] of [8] {
    ^bb0(%i: index):
    }
  }
}
