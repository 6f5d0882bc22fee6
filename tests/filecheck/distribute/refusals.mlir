// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p 'law-distribute{ranks=2}'

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : i64
  law.stage "shuffle" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.unique %u
    %here = law.at %cells[%i]
    %key = law.read %u[%here] : i64
    %there = law.at %cells[%key]
    // expected-error @+1 {{LM0802 [not_distributable] the stage 'shuffle' cannot run on ranks: it has computed keys into 'cells'}}
    %x = law.read %u[%there] : i64
    law.publish %out at %here = %x : i64
  }
}

// -----

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %found = law.collection "found" capacity 8 : i64
  law.stage "list" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{the stage 'list' cannot run on ranks: it writes to the collection 'found'}}
    %out = law.collect %found
    law.publish %out = %i : i64
  }
}

// -----

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : i64
  // expected-error @+1 {{the stage 'walk' cannot run on ranks: it is an ordered fold}}
  law.stage "walk" over %cells ordered {
  ^bb0(%item: i64, %i: i64):
    %state = law.state %u from %u
    %here = law.at %cells[%i]
    law.publish %state at %here = %i : i64
  }
}

// -----

// expected-error @+1 {{[pass_order] law-distribute runs once}}
builtin.module attributes {law.version = 1 : i64, law.rank = {rank = 0, ranks = 2}} {
  %cells = law.space "cells" [8]
}
