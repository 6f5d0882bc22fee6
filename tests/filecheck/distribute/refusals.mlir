// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p 'law-distribute{ranks=2}'

// expected-error @+1 {{[pass_order] law-distribute runs once}}
builtin.module attributes {law.version = 1 : i64, law.rank = {rank = 0, ranks = 2}} {
  %cells = law.space "cells" [8]
}

// -----

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : i64
  %outbox = law.collection "outbox" capacity 8 : i64
  // expected-error @+1 {{unknown deal}}
  law.deal 0 "stir" of %outbox with %u
}
