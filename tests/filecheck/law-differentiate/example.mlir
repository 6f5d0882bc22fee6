// RUN: localmath-opt %s -p 'law-differentiate{mode=jvp pairs="u=du"}' | filecheck %s

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "triple" over %cells {
  ^bb0(%item: i64, %i: i64):
    %to_u = law.unique %u
    %here = law.at %cells[%i]
    %x = law.read %u[%here] : f32
    %three = arith.constant 3.0 : f32
    %y = arith.mulf %x, %three : f32
    law.publish %to_u at %here = %y : f32
  }
}

// CHECK: %du = law.field "du" on %cells : f32
// CHECK: %[[PORT:.*]] = law.unique %du
// CHECK: %[[DX:.*]] = law.read %du[%here] : f32
// CHECK: %[[DY:.*]] = arith.mulf %[[DX]], %three : f32
// CHECK: law.publish %[[PORT]] at %here = %[[DY]] : f32
