// RUN: ROUNDTRIP

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %one = law.space "one" [1]
  %grid = law.space "grid" [4, 6]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  %w = law.field "w" on %cells : f32
  %key = law.field "key" on %cells : i64
  %flag = law.field "flag" on %cells : i1
  %done = law.field "done" on %one : i1
  %n = law.parameter "n" : i64
  %on = law.parameter "on" : i1
  %keyed = law.index "keyed" %key to %few
  // CHECK: law.repeat rounds 10 until %done {
  law.repeat rounds 10 until %done {
    // CHECK: law.stage "inside" over %grid halo [1, 2] gate %on {
    law.stage "inside" over %grid halo [1, 2] gate %on {
    ^bb0(%item: i64, %i: i64, %j: i64):
    }
    // CHECK: law.repeat times %n {
    law.repeat times %n {
    }
  }
  // CHECK: law.stage "some" over %cells prefix %n mask %flag subset %keyed {
  law.stage "some" over %cells prefix %n mask %flag subset %keyed {
  ^bb0(%item: i64, %i: i64):
  }
  // CHECK: law.stage "events" over %cells ordered by %key, %u {
  law.stage "events" over %cells ordered by %key, %u {
  ^bb0(%item: i64, %i: i64):
    %yes = arith.constant true
    // CHECK: %port = law.state %v from %w
    %port = law.state %v from %w
    // CHECK: law.halt %yes
    law.halt %yes
  }
}

// -----

// One rank's share of a law.
// CHECK: law.stage "owned" over %grid within [1, 3, 0, 6] {
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %one = law.space "one" [1]
  %grid = law.space "grid" [4, 6]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  %bins = law.field "bins" on %few : f32
  %total = law.field "total" on %one : f32
  law.stage "owned" over %grid within [1, 3, 0, 6] {
  ^bb0(%item: i64, %i: i64, %j: i64):
  }
  // CHECK: law.exchange 0 of %u, %v
  law.exchange 0 of %u, %v
  // CHECK: law.move 1 of %u into %v
  law.move 1 of %u into %v
  // CHECK: law.gather 2 of %total, %bins
  law.gather 2 of %total, %bins
  // CHECK: law.fetch 3 by %bins of %u, %v
  law.fetch 3 by %bins of %u, %v
  // CHECK: law.visit 4 by %bins count %total items %bins with %u, %v
  law.visit 4 by %bins count %total items %bins with %u, %v
}

// -----

// Sites and reads.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %grid = law.space "grid" [4, 6]
  %u = law.field "u" on %cells : f32
  %vec = law.field "vec" on %cells : f32[3]
  %dt = law.parameter "dt" : f32
  %table = law.fixed "table" %cells to %few degree 2
  %grouped = law.collection "grouped" capacity 8 groups %few provenance : f32
  law.stage "reads" over %cells {
  ^bb0(%item: i64, %i: i64):
    %two = arith.constant 2 : i64
    // CHECK: %east = law.at %cells[%i] offset [1] wrap [0]
    %east = law.at %cells[%i] offset [1] wrap [0]
    // CHECK: %cell = law.at %grid[%i, %two]
    %cell = law.at %grid[%i, %two]
    // CHECK: %value = law.read %u[%east] : f32
    %value = law.read %u[%east] : f32
    // CHECK: %axis = law.slot %i below 2
    %axis = law.slot %i below 2
    // CHECK: %part = law.read %vec[%east] component 1 plus %axis : f32
    %part = law.read %vec[%east] component 1 plus %axis : f32
    // CHECK: %step = law.value %dt : f32
    %step = law.value %dt : f32
    // CHECK: %corner = law.lane %table[%east, %two]
    %corner = law.lane %table[%east, %two]
    // CHECK: %corners = law.lanes %table[%east]
    %corners = law.lanes %table[%east]
    %bin = law.at %few[%corner]
    // CHECK: %records = law.count %grouped
    %records = law.count %grouped
    // CHECK: %begin, %end = law.group %grouped[%bin]
    %begin, %end = law.group %grouped[%bin]
    // CHECK: %position = law.position %grouped[%i, %two]
    %position = law.position %grouped[%i, %two]
    // CHECK: %scratch = law.array 2 of f32
    %scratch = law.array 2 of f32
    // CHECK: %weights = law.array 2 of i64 values [3 : i64, 4 : i64]
    %weights = law.array 2 of i64 values [3 : i64, 4 : i64]
    // CHECK: law.put %scratch[%axis] = %value : f32
    law.put %scratch[%axis] = %value : f32
    // CHECK: %weight = law.get %weights[%axis] : i64
    %weight = law.get %weights[%axis] : i64
  }
}

// -----

// Loops and checks.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "control" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %yes = arith.constant true
    // CHECK: %sum = law.loop %zero to %i maximum 8 carry %x : f32 -> f32 {
    %sum = law.loop %zero to %i maximum 8 carry %x : f32 -> f32 {
    ^bb1(%round: i64, %partial: f32):
      %doubled = arith.addf %partial, %partial : f32
      // CHECK: law.next while %yes carry %doubled : f32
      law.next while %yes carry %doubled : f32
    }
    // CHECK: law.check %yes "invalid_value" "the sum is too large" expected "at most 100" actual %sum : f32
    law.check %yes "invalid_value" "the sum is too large" expected "at most 100" actual %sum : f32
    // CHECK: law.check %yes "assertion" "it holds"
    law.check %yes "assertion" "it holds"
  }
}

// -----

// Ports and writes.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  %w = law.field "w" on %cells : f32
  %vec = law.field "vec" on %cells : f32[3]
  %list = law.collection "list" capacity 8 : f32
  %dt = law.parameter "dt" : f32
  law.stage "ports" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    // CHECK: %assign = law.unique %vec total
    %assign = law.unique %vec total
    // CHECK: law.publish %assign at %here = %x, %x, %x : f32, f32, f32
    law.publish %assign at %here = %x, %x, %x : f32, f32, f32
    // CHECK: %sum = law.reduce %u "canonical" seed {
    %sum = law.reduce %u "canonical" seed {
      %seed = law.value %dt : f32
      // CHECK: law.yield %seed : f32
      law.yield %seed : f32
      // CHECK: } combine {
    } combine {
    ^bb1(%so_far: f32, %term: f32):
      %next = arith.addf %so_far, %term : f32
      law.yield %next : f32
    }
    // CHECK: %best = law.resolve %v scores [f32] highest ties [ui64]
    %best = law.resolve %v scores [f32] highest ties [ui64]
    // CHECK: law.publish %best at %here = %x : f32 keys %x, %i : f32, i64
    law.publish %best at %here = %x : f32 keys %x, %i : f32, i64
    // CHECK: %append = law.collect %list by [i64]
    %append = law.collect %list by [i64]
    // CHECK: law.publish %append = %x : f32 keys %i : i64
    law.publish %append = %x : f32 keys %i : i64
    // CHECK: %filled = law.unique %w fill {
    %filled = law.unique %w fill {
      %nothing = arith.constant 0.0 : f32
      law.yield %nothing : f32
    }
  }
}
