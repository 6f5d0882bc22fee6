// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p law-legalize

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    // expected-error @+1 {{a step is positive}}
    scf.for %k = %zero to %i step %zero : i64 {
    }
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    %yes = arith.constant true
    // expected-error @+1 {{do not fit together}}
    scf.while () : () -> () {
      scf.condition(%yes) %i : i64
    } do {
      scf.yield
    }
  }
}

// -----

builtin.module attributes {law.version = 1} {
  func.func @even() {
    func.call @odd() : () -> ()
    func.return
  }
  func.func @odd() {
    // expected-error @+1 {{@even calls itself}}
    func.call @even() : () -> ()
    func.return
  }
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    func.call @even() : () -> ()
  }
}

// -----

builtin.module attributes {law.version = 1} {
  func.func private @outside(i64)
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{the function @outside is not defined}}
    func.call @outside(%i) : (i64) -> ()
  }
}

// -----

builtin.module attributes {law.version = 1} {
  func.func @narrow(%x: i32) {
    func.return
  }
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{the types are not those of @narrow}}
    func.call @narrow(%i) : (i64) -> ()
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{arith.sitofp: a stage computes on}}
    %half = arith.sitofp %i : i64 to f16
    // expected-error @+1 {{math.rsqrt: a stage computes on}}
    %root = math.rsqrt %half : f16
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{math.absi uses a value that is not defined before it}}
    %size = math.absi %later : i64
    %later = arith.constant 1 : i64
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %n = law.parameter "n" : i64
  law.stage "stage" over %cells {
  ^bb0(%item: i64, %i: i64):
    %size = math.absi %i : i64
    // expected-error @+1 {{[pass_order] law-legalize takes a law, which has no test.op}}
    "test.op"(%size) : (i64) -> ()
  }
}
