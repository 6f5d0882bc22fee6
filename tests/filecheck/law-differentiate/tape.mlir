// RUN: localmath-opt %s -p 'law-differentiate{pairs="u=du","k=dk" memory=100000},law-verify' | filecheck %s

// A tape that fits holds every round. It takes the sum that the adjoint needs, and is neither cleared nor restored.
// The terms of a stencil that does not wrap have a margin.
builtin.module attributes {law.version = 1 : i64} {
  %line = law.space "line" [8]
  %u = law.field "u" on %line : f32
  %k = law.field "k" on %line : f32
  law.repeat rounds 100 {
    law.stage "smooth" over %line halo [1] {
    ^bb0(%item: i64, %i: i64):
      %to_u = law.unique %u
      %here = law.at %line[%i]
      %west = law.at %line[%i] offset [-1]
      %east = law.at %line[%i] offset [1]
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
// CHECK: law.space "{{.*}}" [10]
// CHECK: %[[TAPE:.*]] = law.field "u.copy.residual.tape"
// CHECK-NOT: tape"
// CHECK: law.repeat rounds 100
// CHECK-NEXT: law.stage "tape smooth.adjoint"
// CHECK: %[[SUM:.*]] = arith.addf
// CHECK: law.publish {{.*}} = %[[SUM]]
// CHECK: law.stage "smooth"
// CHECK: law.repeat rounds 100
// CHECK-NEXT: law.stage "smooth.adjoint"
// CHECK: law.read %[[TAPE]]
// CHECK-NOT: wrap
