// RUN: localmath-opt %s -p 'law-differentiate{pairs="u=du"},law-verify' | filecheck %s

// The adjoint of a stencil is a stencil. The two sides share one term, and a linear repeat keeps nothing.
builtin.module attributes {law.version = 1 : i64} {
  %ring = law.space "ring" [8]
  %u = law.field "u" on %ring : f32
  %k = law.field "k" on %ring : f32
  law.repeat rounds 100 {
    law.stage "smooth" over %ring {
    ^bb0(%item: i64, %i: i64):
      %to_u = law.unique %u
      %here = law.at %ring[%i]
      %west = law.at %ring[%i] offset [-1] wrap [0]
      %east = law.at %ring[%i] offset [1] wrap [0]
      %a = law.read %u[%west] : f32
      %b = law.read %u[%east] : f32
      %c = law.read %k[%here] : f32
      %sum = arith.addf %a, %b : f32
      %y = arith.mulf %sum, %c : f32
      law.publish %to_u at %here = %y : f32
    }
  }
}

// CHECK-NOT: checkpoints
// CHECK: %[[TERM:.*]] = law.field "du.term" on %ring : f32 {scratch = true
// CHECK-NOT: law.field
// CHECK: law.stage "smooth" over %ring
// CHECK: law.repeat rounds 100
// CHECK-NEXT: law.stage "smooth.adjoint" over %ring
// CHECK-NOT: law.reduce
// CHECK: law.stage "smooth.gather" over %ring
// CHECK: %[[WEST:.*]] = law.at %ring[%{{.*}}] offset [-1] wrap [0]
// CHECK-NEXT: law.read %[[TERM]][%[[WEST]]]
// CHECK: %[[EAST:.*]] = law.at %ring[%{{.*}}] offset [1] wrap [0]
// CHECK-NEXT: law.read %[[TERM]][%[[EAST]]]
