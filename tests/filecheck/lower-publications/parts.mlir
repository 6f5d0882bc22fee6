// RUN: localmath-opt %s -p 'law-schedule,law-bufferize,lower-publications' | filecheck %s

// A port stores only its own scalars, and needs no snapshot to read the others. Writes that stay in the item's row need no claims.
// CHECK-NOT: "snapshot"
// CHECK-NOT: "claims"
// CHECK: plan.map "write"
// CHECK-COUNT-3: memref.store
// CHECK-NOT: memref.store
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %pairs = law.space "pairs" [8, 2]
  %p = law.field "p" on %cells : f32[64]
  %rows = law.field "rows" on %pairs : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %fifth = law.unique %p only [5]
    %row = law.unique %rows again
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %odd = arith.andi %i, %one : i64
    %own = law.at %cells[%i]
    %next = law.at %cells[%i] offset [1] wrap [0]
    %x = law.read %p[%next] component 6 : f32
    law.publish %fifth at %own = %x : f32
    %first = law.at %pairs[%i, %zero]
    %chosen = law.at %pairs[%i, %odd]
    law.publish %row at %first = %x : f32
    law.publish %row at %chosen = %x : f32
  }
}
