// RUN: localmath-opt %s -p 'law-differentiate{mode=jvp pairs="x=dx"},law-verify' | filecheck %s
// RUN: localmath-opt %s -p 'law-schedule' | filecheck %s --check-prefix=PLAIN

// What follows a select marked "beside" is computed from its shadow too, and the write has both derivatives.
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %x = law.field "x" on %cells : f32
  law.stage "bend" over %cells {
  ^bb0(%item: i64, %i: i64):
    %to_x = law.unique %x
    %here = law.at %cells[%i]
    %a = law.read %x[%here] : f32
    %true = arith.constant true
    %moved = math.exp %a : f32
    %both = arith.select %true, %a, %moved {law.derivative = "beside"} : f32
    %y = math.sin %both : f32
    law.publish %to_x at %here = %y : f32
  }
}

// CHECK: %[[A:.*]] = law.read %x
// CHECK: %[[MOVED:.*]] = math.exp %[[A]]
// CHECK-NOT: "beside"
// CHECK: math.cos %[[A]]
// CHECK: math.cos %[[MOVED]]

// PLAIN: %[[A:.*]] = law.read %x
// PLAIN-NOT: arith.select
// PLAIN: math.sin %[[A]]
