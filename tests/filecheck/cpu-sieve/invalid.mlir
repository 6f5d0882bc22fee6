// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p cpu-sieve

builtin.module attributes {plan.options = #law.options<>} {
  plan.entry "run" {
    // expected-error @+1 {{takes a plan that has no plan.map}}
    plan.map "m" [0] to [8] of [8] {
    ^bb0(%i: index):
    }
  }
}
