// RUN: localmath-opt %s --split-input-file -p 'law-distribute{rank=0 ranks=2}' | localmath-opt --split-input-file | filecheck %s

// Each rank gets the leaves of three whole blocks, and every rank finishes the tree from the six results.
// CHECK-DAG: law.space "sum_run_space" [3072]
// CHECK-DAG: law.space "sum_gathered_space" [6]
// CHECK: law.stage "add_up" over %cells_part
// CHECK: law.unique %sum_leaves
// CHECK: law.move 0 of %sum_leaves into %sum_run
// CHECK-NEXT: law.stage "add_up.blocks"
// CHECK: law.gather 1 of %sum_nodes, %sum_gathered
// CHECK-NEXT: law.stage "add_up.total"
// CHECK: law.reduce %sum "tree"
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [5000]
  %one = law.space "one" [1]
  %u = law.field "u" on %cells : f32
  %sum = law.field "sum" on %one : f32
  law.stage "add_up" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.reduce %sum "tree" combine {
    ^bb0(%total: f32, %x: f32):
      %next = arith.addf %total, %x : f32
      law.yield %next : f32
    }
    %zero = arith.constant 0 : i64
    %here = law.at %cells[%i]
    %value = law.read %u[%here] : f32
    %there = law.at %one[%zero]
    law.publish %out at %there = %value : f32
  }
}

// -----

// A minimum may go in any order, so each rank folds its own items onto the identity.
// CHECK-LABEL: law.stage "search" over %cells_part
// CHECK: law.reduce %lowest_share "canonical" seed
// CHECK-NEXT: arith.constant 9223372036854775807
// CHECK: law.gather 0 of %lowest_share, %lowest_shares
// CHECK-NEXT: law.stage "search.total"
// CHECK: law.reduce %lowest "canonical" combine
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [50]
  %one = law.space "one" [1]
  %lowest = law.field "lowest" on %one : i64
  law.stage "search" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.reduce %lowest "canonical" combine {
    ^bb0(%total: i64, %x: i64):
      %next = arith.minsi %total, %x : i64
      law.yield %next : i64
    }
    %zero = arith.constant 0 : i64
    %there = law.at %one[%zero]
    law.publish %out at %there = %i : i64
  }
}

// -----

// A rank's own share of a relaxed sum stays relaxed. What all ranks fold must have the same bits on each.
// CHECK-LABEL: law.stage "add_up" over %cells_part
// CHECK: law.reduce %sum_share "relaxed"
// CHECK: law.stage "add_up.total"
// CHECK: law.reduce %sum "canonical"
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [50]
  %one = law.space "one" [1]
  %sum = law.field "sum" on %one : f32
  law.stage "add_up" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.reduce %sum "relaxed" combine {
    ^bb0(%total: f32, %x: f32):
      %next = arith.addf %total, %x : f32
      law.yield %next : f32
    }
    %zero = arith.constant 0 : i64
    %tenth = arith.constant 0.1 : f32
    %there = law.at %one[%zero]
    law.publish %out at %there = %tenth : f32
  }
}

// -----

// Each rank's winner goes on with its score, and with its item as the last tie.
// CHECK-LABEL: law.stage "choose" over %cells_part
// CHECK: law.resolve %best_share scores [i64] fill
// CHECK: law.gather 0 of %best_share, %best_shares
// CHECK-NEXT: law.stage "choose.total"
// CHECK: law.resolve %best scores [i64] ties [i64]
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [50]
  %one = law.space "one" [1]
  %u = law.field "u" on %cells : i64
  %best = law.field "best" on %one : i64
  law.stage "choose" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.resolve %best scores [i64]
    %zero = arith.constant 0 : i64
    %here = law.at %cells[%i]
    %score = law.read %u[%here] : i64
    %there = law.at %one[%zero]
    law.publish %out at %there = %i : i64 keys %score : i64
  }
}

// -----

// A stage that writes only a total is forgiven. Its flag travels with the total, and only a failure needs an agreement.
// CHECK: law.stage "look_up" over %cells_part attributes {forgiven = true}
// CHECK: law.gather 0 of %look_up_passed, %lowest_share, %look_up_flags, %lowest_shares
// CHECK-NEXT: law.stage "look_up.flags"
// CHECK: law.stage "look_up" over %cells_part gate %look_up_doubt attributes {agreement = 0 : i64}
// CHECK-NOT: law.publish
// CHECK: law.stage "look_up.total"
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [50]
  %one = law.space "one" [1]
  %key = law.field "key" on %cells : i64
  %lowest = law.field "lowest" on %one : i64
  law.stage "look_up" over %cells {
  ^bb0(%item: i64, %i: i64):
    %out = law.reduce %lowest "canonical" combine {
    ^bb0(%total: i64, %x: i64):
      %next = arith.minsi %total, %x : i64
      law.yield %next : i64
    }
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %there = law.at %one[%k]
    law.publish %out at %there = %i : i64
  }
}
