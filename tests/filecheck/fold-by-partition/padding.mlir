// RUN: localmath-opt %s --split-input-file -p 'law-schedule{target=cuda},law-bufferize,lower-publications,lower-checks,fold-by-partition' | filecheck %s

// The data decide only whether the write is made. So it is always made, with -0.0 if need be, and sorted at setup.
// CHECK: plan.sort
// CHECK: plan.map "stage"
// CHECK: arith.constant -0.0
// CHECK-NOT: plan.sort
// CHECK: plan.kernel "fold"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %u = law.field "u" on %cells : f32
  %sums = law.field "sums" on %few : f32
  law.stage "scatter" over %cells {
  ^bb0(%item: i64, %i: i64):
    %port = law.reduce %sums "canonical" combine {
    ^bb1(%total: f32, %value: f32):
      %sum = arith.addf %total, %value : f32
      law.yield %sum : f32
    }
    %zero = arith.constant 0.0 : f32
    %three = arith.constant 3 : i64
    %here = law.at %cells[%i]
    %x = law.read %u[%here] : f32
    %is_positive = arith.cmpf ogt, %x, %zero : f32
    scf.if %is_positive {
      %k = arith.remui %i, %three : i64
      %bin = law.at %few[%k]
      law.publish %port at %bin = %x : f32
    }
  }
}

// -----

// An operation with no known identity is sorted at each execution.
// CHECK: plan.map "count"
// CHECK: plan.map "stage"
// CHECK: plan.sort
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %u = law.field "u" on %cells : f32
  %rests = law.field "rests" on %few : f32
  law.stage "scatter" over %cells {
  ^bb0(%item: i64, %i: i64):
    %port = law.reduce %rests "canonical" combine {
    ^bb1(%total: f32, %value: f32):
      %rest = arith.subf %value, %total : f32
      law.yield %rest : f32
    }
    %zero = arith.constant 0.0 : f32
    %three = arith.constant 3 : i64
    %here = law.at %cells[%i]
    %x = law.read %u[%here] : f32
    %is_positive = arith.cmpf ogt, %x, %zero : f32
    scf.if %is_positive {
      %k = arith.remui %i, %three : i64
      %bin = law.at %few[%k]
      law.publish %port at %bin = %x : f32
    }
  }
}
