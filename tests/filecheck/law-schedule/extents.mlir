// RUN: localmath-opt %s -p 'law-schedule{threads=2},law-bufferize' | filecheck %s
// RUN: localmath-opt %s -p 'law-specialize{extents="bins=10"},law-schedule{threads=2}' | filecheck %s --check-prefix=FEW
// RUN: localmath-opt %s -p 'law-schedule{threads=2}' | sed 's/otherwise = "sift"/otherwise = "winners"/' \
// RUN:   | not localmath-opt -p law-verify-schedule 2>&1 | filecheck %s --check-prefix=REFUSED

// Copies pay only if there are fewer bins than items, which the extents decide.
// CHECK: plan.guard
// CHECK: strategy = "private"
// CHECK: plan.guard
// CHECK: strategy = "sift"
// FEW: strategy = "private"
// FEW-NOT: otherwise
// REFUSED: LM0220
builtin.module attributes {law.version = 1} {
  %bins = law.space "bins" ["bins"]
  %items = law.space "items" ["items"]
  %counts = law.field "counts" on %bins : i64
  %labels = law.field "labels" on %items : i64
  law.stage "count" over %items {
  ^bb0(%item: i64, %i: i64):
    %one = arith.constant 1 : i64
    %port = law.reduce %counts "canonical" combine {
    ^bb1(%sum: i64, %term: i64):
      %next = arith.addi %sum, %term : i64
      law.yield %next : i64
    }
    %site = law.at %items[%i]
    %label = law.read %labels[%site] : i64
    %bin = law.at %bins[%label]
    law.publish %port at %bin = %one : i64
  }
}
