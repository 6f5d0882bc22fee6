// RUN: localmath-opt %s --split-input-file -p 'law-distribute{rank=1 ranks=3}' | filecheck %s

// A loop of constant length over offsets is a stencil.
// CHECK: law.space "cells_part" [12] {part = {holds = {{.+}}9 : i64, 21 : i64
// CHECK: law.exchange 0 of %u
// CHECK-NOT: law.loop
// CHECK: law.at %cells_part[%i] offset [1]
// CHECK: law.at %cells_part[%i] offset [-1]
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [30]
  %u = law.field "u" on %cells : i64
  law.stage "window" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.unique %u
    %first = arith.constant -1 : i64
    %end = arith.constant 2 : i64
    %total = law.loop %first to %end maximum 3 carry %end : i64 -> i64 {
    ^bb0(%k: i64, %sum: i64):
      %key = arith.subi %i, %k : i64
      %there = law.at %cells[%key] wrap [0]
      %x = law.read %u[%there] : i64
      %more = arith.addi %sum, %x : i64
      law.next carry %more : i64
    }
    %here = law.at %cells[%i]
    law.publish %out at %here = %total : i64
  }
}

// -----

// One that is too long to unroll has computed keys.
// CHECK: law.fetch 0 by %window_pages
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [30]
  %u = law.field "u" on %cells : i64
  law.stage "window" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.unique %u
    %first = arith.constant -1 : i64
    %end = arith.constant 9999 : i64
    %total = law.loop %first to %end maximum 10000 carry %end : i64 -> i64 {
    ^bb0(%k: i64, %sum: i64):
      %key = arith.subi %i, %k : i64
      %there = law.at %cells[%key] wrap [0]
      %x = law.read %u[%there] : i64
      %more = arith.addi %sum, %x : i64
      law.next carry %more : i64
    }
    %here = law.at %cells[%i]
    law.publish %out at %here = %total : i64
  }
}
