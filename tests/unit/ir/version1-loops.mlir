builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [4]
  %n = law.field "n" on %cells : i64
  law.stage "count" over %cells {
  ^bb0(%item: i64, %i: i64):
    %port = law.unique %n
    %here = law.at %cells[%i]
    %start = law.read %n[%here] : i64
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %sum = law.loop %zero to %start carry %zero : i64 -> i64 {
    ^bb1(%k: i64, %total: i64):
      %next = arith.addi %total, %k : i64
      law.next carry %next : i64
    }
    %halvings = scf.while (%left = %sum, %count = %zero) : (i64, i64) -> i64 {
      %more = arith.cmpi sgt, %left, %zero : i64
      scf.condition(%more) %count : i64
    } do {
    ^bb2(%done: i64):
      %following = arith.addi %done, %one : i64
      %rest = arith.shrsi %sum, %following : i64
      scf.yield %rest, %following : i64, i64
    }
    %total = scf.for %k = %zero to %start step %one iter_args(%t = %halvings) -> (i64) : i64 {
      %hundred = arith.constant 100 : i64
      %u = arith.addi %t, %hundred : i64
      scf.yield %u : i64
    }
    law.publish %port at %here = %total : i64
  }
}
