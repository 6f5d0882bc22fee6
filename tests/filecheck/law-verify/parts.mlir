// RUN: REFUSALS

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{give each axis a step that is not 0}}
  law.stage "still" over %cells step [0] {
  ^bb0(%item: i64, %i: i64):
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" ["n"]
  // expected-error @+1 {{an end lies outside}}
  law.stage "past" over %cells within [0, "n + 1"] {
  ^bb0(%item: i64, %i: i64):
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %t = law.parameter "t" : f32
  // expected-error @+1 {{`index` is an integer that may be 0}}
  law.repeat rounds 3 index %t {
  }
}
