// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p cpu-tails

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  plan.entry "run" {
    // expected-error @+1 {{[pass_order] cpu-tails takes this plan.kernel only after cpu-nest}}
    plan.kernel "k" [0] to [8] {
    ^bb0(%i: index):
    }
  }
}
