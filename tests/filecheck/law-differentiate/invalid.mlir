// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p 'law-differentiate{pairs="x=dx"}'

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{x has no derivative}}
  %x = law.field "x" on %cells : i32
}

// -----

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %x = law.field "x" on %cells : f32
  // expected-error @+1 {{the partner of x is a field of its type}}
  %dx = law.field "dx" on %cells : f64
}

// -----

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %x = law.field "x" on %cells : f32
  law.stage "twiddle" over %cells {
  ^bb0(%item: i64, %i: i64):
    %to_x = law.unique %x
    %here = law.at %cells[%i]
    %a = law.read %x[%here] : f32
    // expected-error @+1 {{the bits of a float have no derivative}}
    %bits = arith.bitcast %a : f32 to i32
    %b = arith.bitcast %bits : i32 to f32
    law.publish %to_x at %here = %b : f32
  }
}
