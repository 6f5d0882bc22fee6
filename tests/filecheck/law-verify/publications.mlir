// RUN: REFUSALS | filecheck %s

// Every item writes element 0, so no run could succeed.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %port = law.unique %u
    %first = law.at %cells[%zero]
    // expected-error @+1 {{[conflict] several items write the same element of 'u'}}
    law.publish %port at %first = %x : f32
  }
}

// -----

// Eight items wrap around three elements.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %bins = law.field "bins" on %few : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %port = law.unique %bins
    %wrapped = law.at %few[%i] wrap [0]
    // expected-error @+1 {{[conflict] several items write the same element of 'bins'}}
    law.publish %port at %wrapped = %x : f32
  }
}

// -----

// A mask may leave one writer, so this is decided at run time.
// CHECK: law.stage "masked"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %flag = law.field "flag" on %cells : i1
  law.stage "masked" over %cells mask %flag {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %port = law.unique %u
    %first = law.at %cells[%zero]
    law.publish %port at %first = %x : f32
  }
}

// -----

// An assertion that fails is reported before a conflict, so the outcome is not certain.
// CHECK: law.stage "asserting"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %flag = law.field "flag" on %cells : i1
  law.stage "asserting" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %port = law.unique %u
    %set = law.read %flag[%here] : i1
    law.check %set "assertion" "the flag is clear"
    %first = law.at %cells[%zero]
    law.publish %port at %first = %x : f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %one = law.space "one" [1]
  %total = law.field "total" on %one : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_order] the relaxed reduction into 'total' is not an add, a min or a max}}
    %port = law.reduce %total "relaxed" combine {
    ^bb1(%product: f32, %factor: f32):
      %next = arith.mulf %product, %factor : f32
      law.yield %next : f32
    }
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_order] the tree reduction into 'u' has no single static destination}}
    %port = law.reduce %u "tree" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    law.publish %port at %here = %x : f32
  }
}
