builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" ["n"]
  %one = law.space "one" [1]
  %t = law.parameter "t" : i64
  %u = law.field "u" on %cells : i64
  %digits = law.field "digits" on %one : i64
  law.repeat rounds "n - 4" index %t {
    law.stage "back" over %cells within [1, "n - 1"] step [-2] {
    ^bb0(%item: i64, %i: i64):
      %port = law.reduce %digits "canonical" combine {
      ^bb0(%total: i64, %next: i64):
        %ten = arith.constant 10 : i64
        %shifted = arith.muli %total, %ten : i64
        %sum = arith.addi %shifted, %next : i64
        law.yield %sum : i64
      }
      %here = law.at %cells[%i]
      %value = law.read %u[%here] : i64
      %round = law.value %t : i64
      %digit = arith.addi %value, %round : i64
      %zero = arith.constant 0 : i64
      %first = law.at %one[%zero]
      law.publish %port at %first = %digit : i64
    }
  }
}
