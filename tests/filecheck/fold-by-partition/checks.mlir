// RUN: localmath-opt %s -p 'law-schedule{target=cuda},law-bufferize,lower-publications,lower-checks,fold-by-partition' | filecheck %s

// One evaluation checks the keys and stages the writes. The sort and the fold come after the report.
// CHECK-NOT: plan.map "check"
// CHECK: plan.map "stage"
// CHECK:   plan.notice
// CHECK: plan.kernel "report"
// CHECK: plan.sort
// CHECK: plan.kernel "fold"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %key = law.field "key" on %cells : i64
  %sums = law.field "sums" on %few : f32
  law.stage "scatter" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %port = law.reduce %sums "canonical" combine {
    ^bb1(%total: f32, %value: f32):
      %sum = arith.addf %total, %value : f32
      law.yield %sum : f32
    }
    %bin = law.at %few[%k]
    law.publish %port at %bin = %x : f32
  }
}
