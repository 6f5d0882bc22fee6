// RUN: localmath-opt %s --split-input-file -p cpu-peel | filecheck %s

// A guard near an end is settled in the middle. One that halves the row stays.
// CHECK:      affine.for %i = 1 to 63 {
// CHECK-NEXT:   arith.constant true
// CHECK-NEXT:   arith.constant false
// CHECK-NEXT:   arith.cmpi slt, %i, %half
// CHECK:      scf.for
// CHECK:        arith.cmpi sgt
// CHECK:        arith.cmpi eq
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  plan.entry "run" {
    plan.kernel "guards" [] to [] {
      %first = arith.constant 0 : index
      %half = arith.constant 32 : index
      %last = arith.constant 63 : index
      affine.for %i = 0 to 64 {
        %has_west = arith.cmpi sgt, %i, %first : index
        %is_last = arith.cmpi eq, %last, %i : index
        %is_left = arith.cmpi slt, %i, %half : index
      } {plan.independent = true, plan.row = #plan.row<lower = 0, upper = 64, shortest = 64>}
    }
  }
}

// -----

// CHECK-LABEL: plan.kernel "red"
// CHECK-NOT: affine.for
// CHECK:     arith.cmpi eq
// CHECK:     scf.if
// CHECK:       arith.constant true
// CHECK:     scf.if
// CHECK:       arith.constant false
// CHECK-LABEL: plan.kernel "even"
// CHECK: affine.for
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  plan.entry "run" {
    plan.kernel "red" [] to [] {
      %one = arith.constant 1 : index
      affine.for %i = 0 to 64 {
        %colour = arith.andi %i, %one : index
        %is_red = arith.cmpi eq, %colour, %one : index
      } {plan.independent = true, plan.row = #plan.row<lower = 0, upper = 64, shortest = 64>}
    }
    plan.kernel "even" [] to [] {
      %one = arith.constant 1 : index
      affine.for %i = 0 to 64 {
        %twice = arith.addi %i, %i : index
        %colour = arith.andi %twice, %one : index
        %is_red = arith.cmpi eq, %colour, %one : index
      } {plan.independent = true, plan.row = #plan.row<lower = 0, upper = 64, shortest = 64>}
    }
  }
}

// -----

// So is a clamp.
// CHECK-LABEL: plan.kernel "clamps"
// CHECK:     affine.for %i = 0 to 62 {
// CHECK-NOT:   arith.minsi
// CHECK:     scf.for
// CHECK:       arith.minsi
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  plan.entry "run" {
    plan.kernel "clamps" [] to [] {
      %two = arith.constant 2 : index
      %last = arith.constant 63 : index
      affine.for %i = 0 to 64 {
        %east = arith.addi %i, %two : index
        %inside = arith.minsi %east, %last : index
      } {plan.independent = true, plan.row = #plan.row<lower = 0, upper = 64, shortest = 64>}
    }
  }
}
