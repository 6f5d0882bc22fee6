// RUN: REFUSALS

// An op that cannot be read is passed over, and so is whatever uses its results.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{[syntax] Expected one of 'complex128', 'complex64', 'f16', 'f32'}}
  %u = law.field "u" on %cells : bf16
  law.stage "first" over %cells {
  ^bb0(%item: i64, %i: i64):
    %port = law.unique %u
    // expected-error @+1 {{arith.add is not registered}}
    %x = arith.add %i,
        %i : i64
    %y = arith.muli %x, %x : i64
    law.publish %port = %y : i64
  }
  // expected-error @+1 {{[syntax]}}
  law.stage "second" on %cells {
  ^bb0(%item: i64, %i: i64):
    %y = arith.muli %i, %i : i64
  }
  law.stage "third" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{%x is not defined}}
    %y = arith.muli %x, %x : i64
    // expected-error @+1 {{%j is not defined}}
    %z = arith.muli %x, %j : i64
  }
}

// -----

// With a brace missing there is no telling where the next op begins.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells
  // expected-error @+1 {{[syntax]}}
  ^bb0(%item: i64, %i: i64):
    %y = arith.muli %i, %i : i64
  }
}

// -----

// An invalid op hides only the ops that depend on it.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{an extent is negative}}
  %bad = law.space "bad" [-1]
  %hidden = law.field "hidden" on %bad : f32
  %u = law.field "u" on %cells : f32
  law.stage "types" over %cells {
  ^bb0(%item: i64, %i: i64):
    %port = law.unique %u
    %here = law.at %cells[%i]
    %h = law.read %hidden[%here] : f32
    // expected-error @+1 {{law.read}}
    %x = law.read %u[%here] : f64
    law.publish %port at %here = %x : f64
    // expected-error @+1 {{law.at}}
    %there = law.at %cells[%i, %i]
  }
  law.stage "collides" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %port = law.unique %u
    %first = law.at %cells[%zero]
    // expected-error @+1 {{[conflict]}}
    law.publish %port at %first = %x : f32
  }
}

// -----

// Each store has one error at most.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %list = law.collection "list" capacity 8 : f32
  %u = law.field "u" on %cells : f32 {storage = {kind = "temporary"}}
  // expected-error @+2 {{[missing_producer] no earlier stage of the law appends to 'list'}}
  // expected-error @+1 {{[uninitialized] 'u' has no initial value}}
  law.stage "early" over %cells prefix %list {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %x = law.read %u[%here] : f32
  }
  law.stage "again" over %list {
  ^bb0(%item: i64, %i: i64):
  }
  law.stage "collides" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %port = law.unique %u
    %first = law.at %cells[%zero]
    // expected-error @+1 {{[conflict]}}
    law.publish %port at %first = %x : f32
  }
}
