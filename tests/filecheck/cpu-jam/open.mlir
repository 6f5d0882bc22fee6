// RUN: localmath-opt %s --split-input-file -p cpu-jam | filecheck %s
// RUN: localmath-opt %s --split-input-file -p lower-maps | filecheck %s --check-prefix=RUNS

// The lanes go on while any is active. The 8 items that fill no group follow one by one.
// CHECK: plan.map "shrink" [0] to [3] of [3]
// CHECK:   scf.while
// CHECK:     scf.for
// CHECK:       arith.mulf
// CHECK:   scf.for
// CHECK:     scf.while
// Left alone, the uneven items go in runs to whichever thread is free.
// RUNS: plan.kernel "shrink" [0] to [2]
// RUNS:   memref.atomic_rmw
// RUNS:   plan.sweep
builtin.module attributes {plan.options = #law.options<threads = 2, grain = 1>} {
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<40xf32>
  plan.entry "run" {
    plan.map "shrink" [0] to [40] of [40] attributes {plan.workers = 2} {
    ^bb0(%i: index):
      %half = arith.constant 0.5 : f32
      %start = memref.load %x[%i] : memref<40xf32>
      %end = scf.while (%now = %start) : (f32) -> f32 {
        %large = arith.cmpf ogt, %now, %half : f32
        scf.condition(%large) %now : f32
      } do {
      ^bb1(%old: f32):
        %new = arith.mulf %old, %half : f32
        scf.yield %new : f32
      }
      memref.store %end, %x[%i] : memref<40xf32>
    }
  }
}

// -----

// A lane that had left would go on reading.
// CHECK: plan.map "reads" [0] to [40] of [40]
builtin.module attributes {plan.options = #law.options<grain = 1>} {
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<40xf32>
  plan.entry "run" {
    plan.map "reads" [0] to [40] of [40] {
    ^bb0(%i: index):
      %one = arith.constant 1.0 : f32
      %end = scf.while (%now = %one) : (f32) -> f32 {
        %large = arith.cmpf oge, %now, %one : f32
        scf.condition(%large) %now : f32
      } do {
      ^bb1(%old: f32):
        %factor = memref.load %x[%i] : memref<40xf32>
        %new = arith.mulf %old, %factor : f32
        scf.yield %new : f32
      }
      memref.store %end, %x[%i] : memref<40xf32>
    }
  }
}
