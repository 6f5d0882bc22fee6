builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [4]
  %one = law.space "one" [1]
  %pairs = law.space "pairs" [4, 2]
  %cell = law.field "cell" on %one : {"last": i64, "bins": i64[3]}
  %rows = law.field "rows" on %pairs : i64
  law.stage "parts" over %items {
  ^bb0(%item: i64, %i: i64):
    %last = law.resolve %cell only [0] scores [i64] highest
    %bins = law.reduce %cell only [1, 2, 3] singly "canonical" combine {
    ^bb1(%total: i64, %value: i64):
      %sum = arith.addi %total, %value : i64
      law.yield %sum : i64
    }
    %row = law.unique %rows again
    %zero = arith.constant 0 : i64
    %unit = arith.constant 1 : i64
    %odd = arith.andi %i, %unit : i64
    %site = law.at %one[%zero]
    %slot = law.slot %odd below 2
    %bin = law.scalar %site component 2 plus %slot
    law.publish %last at %site = %i : i64 keys %i : i64
    law.publish %bins at %bin = %i : i64
    %first = law.at %pairs[%i, %zero]
    %chosen = law.at %pairs[%i, %odd]
    law.publish %row at %first = %unit : i64
    law.publish %row at %chosen = %i : i64
  }
}
