// RUN: localmath-opt %s --split-input-file -p 'law-distribute{rank=1 ranks=4}' | localmath-opt --split-input-file | filecheck %s

// With many writes for each site, the ranks fold them in blocks whose cuts the survey reads.
// CHECK: law.stage "deposit.survey"
// CHECK: law.read %deposit_moved
// CHECK: law.migrate
// CHECK-NEXT: law.shift 1 by %deposit_moved of %u, %u_shifted
// CHECK-NEXT: law.stage "deposit"
// CHECK: law.reduce %u_shifted
// CHECK: law.shift 2 by %deposit_moved of %u_shifted, %u
builtin.module attributes {law.version = 1 : i64} {
  %particles = law.space "particles" [400]
  %cells = law.space "cells" [64]
  %key = law.field "key" on %particles : i64
  %u = law.field "u" on %cells : f32
  law.repeat rounds 5 {
    law.stage "deposit" over %particles {
    ^bb0(%item: i64, %p: i64):
      %out = law.reduce %u "canonical" combine {
      ^bb1(%total: f32, %x: f32):
        %next = arith.addf %total, %x : f32
        law.yield %next : f32
      }
      %mass = arith.constant 0.1 : f32
      %here = law.at %particles[%p]
      %k = law.read %key[%here] : i64
      %there = law.at %cells[%k]
      law.publish %out at %there = %mass : f32
    }
  }
}

// -----

// Of the sites around a particle a survey marks one corner, and the pages beyond it follow.
// CHECK: law.stage "sample.survey"
// CHECK: law.publish
// CHECK-NOT: law.publish
// CHECK: law.stage "sample.widen"
// CHECK: law.fetch
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [100000]
  %key = law.field "key" on %cells : i64
  %u = law.field "u" on %cells : i64
  law.stage "sample" over %cells {
  ^bb0(%item: i64, %p: i64):
    %out = law.unique %key
    %here = law.at %cells[%p]
    %k = law.read %key[%here] : i64
    %a = law.at %cells[%k] offset [-1]
    %b = law.at %cells[%k]
    %c = law.at %cells[%k] offset [1]
    %d = law.at %cells[%k] offset [2]
    %ua = law.read %u[%a] : i64
    %ub = law.read %u[%b] : i64
    %uc = law.read %u[%c] : i64
    %ud = law.read %u[%d] : i64
    %left = arith.addi %ua, %ub : i64
    %right = arith.addi %uc, %ud : i64
    %sum = arith.addi %left, %right : i64
    law.publish %out at %here = %sum : i64
  }
}
