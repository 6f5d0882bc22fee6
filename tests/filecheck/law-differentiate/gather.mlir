// RUN: localmath-opt %s -p 'law-differentiate{pairs="x=dx","y=dy","w=dw"},law-verify' | filecheck %s

// A gather becomes a canonical sum, and a parameter's cotangent a tree. Nothing passes a select marked "last" but by
// its last operand.
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %x = law.field "x" on %cells : f64
  %y = law.field "y" on %cells : f64
  %key = law.field "key" on %cells : i64
  %w = law.parameter "w" : f64
  law.stage "pick" over %cells {
  ^bb0(%item: i64, %i: i64):
    %to_y = law.unique %y
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %there = law.at %cells[%k]
    %a = law.read %x[%there] : f64
    %b = law.value %w : f64
    %yes = arith.constant true
    %root = math.sqrt %a : f64
    %like = arith.subf %a, %b : f64
    %value = arith.select %yes, %root, %like {law.derivative = "last"} : f64
    law.publish %to_y at %here = %value : f64
  }
}

// CHECK: law.stage "pick.adjoint" over %cells
// CHECK: %[[TO_W:.*]] = law.reduce %dw "tree"
// CHECK: %[[TO_X:.*]] = law.reduce %dx "canonical"
// CHECK-NOT: math.sqrt
// CHECK: %[[DY:.*]] = law.read %dy
// CHECK-NEXT: %[[MINUS:.*]] = arith.negf %[[DY]]
// CHECK-NEXT: law.publish %[[TO_X]] at %there{{.*}} = %[[DY]] : f64
// CHECK: law.publish %[[TO_W]] at %{{.*}} = %[[MINUS]] : f64
