// RUN: localmath-opt %s --verify-diagnostics -p cpu-roll

builtin.module attributes {plan.options = #law.options<>} {
  plan.entry "run" {
    plan.map "m" [0] to [8] of [8] {
    ^bb0(%i: index):
      %false = arith.constant false
      // expected-error @+1 {{takes a plan that has no plan.check}}
      plan.check %false <key = "assertion", message = "no">
    }
  }
}
