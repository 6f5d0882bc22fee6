// RUN: localmath-opt %s --split-input-file -p 'law-distribute{rank=1 ranks=2}' | localmath-opt --split-input-file | filecheck %s

// A read at a computed key goes to a copy, of which a survey finds the pages. It does not check the key.
// CHECK: law.stage "shuffle.survey" over %cells_part attributes {forgiven = true}
// CHECK-NOT: law.at %cells[
// CHECK: law.fetch 0 by %shuffle_pages of %u, %u_whole
// CHECK-NEXT: law.stage "shuffle" over %cells_part
// CHECK: law.read %u_whole[%there]
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : i64
  law.stage "shuffle" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.unique %u
    %here = law.at %cells[%i]
    %key = law.read %u[%here] : i64
    %there = law.at %cells[%key]
    %x = law.read %u[%there] : i64
    law.publish %out at %here = %x : i64
  }
}

// -----

// An item goes to the owner of the site that it writes. The survey does not read what it writes there.
// CHECK-LABEL: law.stage "scatter.survey" over %cells_part
// CHECK-NOT: law.read %x
// CHECK: law.visit 0 by %scatter_goes count %scatter_count items %scatter_items with %key, %x, %key_visiting, %x_visiting
// CHECK-NEXT: law.stage "scatter" over %scatter_visitors prefix %scatter_count attributes {agreement = 0 : i64}
// CHECK: law.read %x_visiting
// CHECK: scf.if
// CHECK-NEXT: law.publish %out
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %key = law.field "key" on %cells : i64
  %x = law.field "x" on %cells : f32
  %u = law.field "u" on %cells : f32
  law.stage "scatter" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.unique %u
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %value = law.read %x[%here] : f32
    %there = law.at %cells[%k]
    law.publish %out at %there = %value : f32
  }
}

// -----

// In a repeat the items move to those owners, and go home after it.
// CHECK: law.lodge 0 count %deposit_count items %deposit_items residents %deposit_residents with %key, %key_visiting
// CHECK-NEXT: law.repeat
// CHECK-NEXT: law.stage "deposit.survey" over %deposit_visitors prefix %deposit_count
// CHECK: law.migrate 1 by %deposit_goes_visiting seat %deposit_seat_visiting {{.*}} with %key_visiting
// CHECK-NEXT: law.stage "deposit" over %deposit_visitors prefix %deposit_count
// CHECK: law.unique %key_visiting
// CHECK: law.return 2 last {{.*}} with %key_visiting, %key
builtin.module attributes {law.version = 1 : i64} {
  %particles = law.space "particles" [200]
  %cells = law.space "cells" [64]
  %key = law.field "key" on %particles : i64
  %u = law.field "u" on %cells : i64
  law.repeat rounds 5 {
    law.stage "deposit" over %particles {
    ^bb0(%item: i64, %p: i64):
      %moved = law.unique %key
      %out = law.unique %u
      %here = law.at %particles[%p]
      %k = law.read %key[%here] : i64
      %next = arith.addi %k, %p : i64
      %there = law.at %cells[%k]
      law.publish %out at %there = %p : i64
      law.publish %moved at %here = %next : i64
    }
  }
}

// -----

// A walk around a ring runs in full on a copy, which stays complete from round to round.
// CHECK: law.move 0 of %u into %u_whole
// CHECK-NEXT: law.repeat
// CHECK-NEXT: law.stage "walk" over %cells ordered
// CHECK: law.state %u_whole from %u_whole
// CHECK: law.stage "walk.return" over %cells_part
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : i64
  law.repeat rounds 3 {
    law.stage "walk" over %cells ordered {
    ^bb0(%item: i64, %i: i64):
      %state = law.state %u from %u
      %here = law.at %cells[%i]
      %before = law.at %cells[%i] offset [-1] wrap [0]
      %x = law.read %u[%before] : i64
      law.publish %state at %here = %x : i64
    }
  }
}

// -----

// Gauss-Seidel takes its old ghosts first. Each leg then waits for the new edge of the rank before it.
// CHECK: law.exchange 0 of %u
// CHECK-NEXT: law.relay 1 of %u
// CHECK-NEXT: law.stage "relax" over %cells_part within [1, 151, 1, 150] ordered
// CHECK: law.relay 1 onward of %u
// CHECK-NEXT: law.relay 2 of %u
// CHECK-NEXT: law.stage "relax" over %cells_part within [1, 151, 150, 299] ordered
// CHECK: law.relay 2 onward of %u
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [302, 300]
  %u = law.field "u" on %cells : i64
  law.stage "relax" over %cells halo [1, 1] ordered {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %state = law.state %u from %u
    %here = law.at %cells[%i, %j]
    %above = law.at %cells[%i, %j] offset [-1, 0]
    %left = law.at %cells[%i, %j] offset [0, -1]
    %x = law.read %u[%above] : i64
    %y = law.read %u[%left] : i64
    %sum = arith.addi %x, %y : i64
    law.publish %state at %here = %sum : i64
  }
}

// -----

// A walk down the columns has the grid cut between them, although it is longer the other way.
// CHECK: law.space "cells_part" [20, 3]
// CHECK-NOT: law.move
// CHECK: law.stage "down" over %cells_part within [1, 19, 0, 3] ordered
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [20, 6]
  %u = law.field "u" on %cells : i64
  law.stage "down" over %cells halo [1, 0] ordered {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %state = law.state %u from %u
    %here = law.at %cells[%i, %j]
    %above = law.at %cells[%i, %j] offset [-1, 0]
    %x = law.read %u[%above] : i64
    law.publish %state at %here = %x : i64
  }
}

// -----

// A float sum in canonical order: each rank folds its terms onto the total of the one before. Two counts share a gather.
// CHECK-LABEL: law.stage "add_up" over %cells_part
// CHECK: law.move 0 of %sum_terms into %sum_terms_run
// CHECK-NEXT: law.relay 1 of %sum
// CHECK-NEXT: law.stage "add_up.chain" over %add_up_run
// CHECK: law.relay 1 onward of %sum
// CHECK-NEXT: law.relay 2 onward of %sum
// CHECK-NEXT: law.relay 2 of %sum
// CHECK: law.stage "first"
// CHECK-NOT: law.gather
// CHECK: law.stage "second"
// CHECK: law.gather 3 of %low_share, %high_share, %low_shares, %high_shares
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [8]
  %one = law.space "one" [1]
  %sum = law.field "sum" on %one : f64
  %low = law.field "low" on %one : i64
  %high = law.field "high" on %one : i64
  law.stage "add_up" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.reduce %sum "canonical" combine {
    ^bb0(%total: f64, %x: f64):
      %next = arith.addf %total, %x : f64
      law.yield %next : f64
    }
    %zero = arith.constant 0 : i64
    %value = arith.sitofp %i : i64 to f64
    %there = law.at %one[%zero]
    law.publish %out at %there = %value : f64
  }
  law.stage "first" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.reduce %low "canonical" combine {
    ^bb0(%total: i64, %x: i64):
      %next = arith.minsi %total, %x : i64
      law.yield %next : i64
    }
    %zero = arith.constant 0 : i64
    %there = law.at %one[%zero]
    law.publish %out at %there = %i : i64
  }
  law.stage "second" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.reduce %high "canonical" combine {
    ^bb0(%total: i64, %x: i64):
      %next = arith.maxsi %total, %x : i64
      law.yield %next : i64
    }
    %zero = arith.constant 0 : i64
    %there = law.at %one[%zero]
    law.publish %out at %there = %i : i64
  }
}
