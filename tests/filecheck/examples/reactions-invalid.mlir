// RUN: env PYTHONPATH=%S/../../.. python -m examples.reactions.opt %s --split-input-file --verify-diagnostics \
// RUN:   | filecheck %s

// CHECK: reaction.rule: the rate is negative or not finite
// CHECK-NEXT: reactions-invalid.mlir:8
reaction.network on [8] {
  %a = reaction.species "a"
  reaction.rule (%a) -> () rate -1.0
}

// -----

// CHECK: reaction.species: the name 'a' is taken
reaction.network on [8] {
  %a = reaction.species "a"
  %b = reaction.species "a"
}

// -----

// CHECK: reaction.species: the diffusion is negative or not finite
reaction.network on [8] {
  %a = reaction.species "a" diffusion -0.5
}

// -----

// CHECK: reaction.network: the grid is empty
reaction.network on [8, 0] {
  %a = reaction.species "a"
}

// -----

// CHECK: arith.constant: a network holds only species and rules
reaction.network on [8] {
  %one = arith.constant 1 : i32
}
