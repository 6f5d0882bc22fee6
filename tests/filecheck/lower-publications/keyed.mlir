// RUN: localmath-opt %s --split-input-file -p 'law-verify,law-schedule{chunk=1},law-bufferize,lower-publications' | filecheck %s

// The writes fit one window: a sort, a fold of each run, and the check of the total before anything changes.
// CHECK-NOT: plan.repeat
// CHECK: plan.map "stage"
// CHECK: plan.sort
// CHECK: plan.map "choose"
// CHECK: plan.map "select"
// CHECK: plan.check {{.*}}"overflow"
// CHECK: plan.map "place"
builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [32]
  %c = law.collection "c" capacity 9 keyed : {"key": i64, "value": i64}
  law.stage "few" over %items {
  ^bb0(%item: i64, %i: i64):
    %port = law.keyed %c keep combine {
    ^bb0(%total: i64, %value: i64):
      law.yield %value : i64
    }
    law.publish %port = %i, %i : i64, i64
  }
}

// -----

// They do not. Since keys may be dropped, a table that fills does not prove an overflow, and takes another turn.
// CHECK: plan.kernel "first_turn"
// CHECK: plan.repeat
// CHECK: plan.repeat
// CHECK: plan.sort
// CHECK: plan.kernel "next_turn"
builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [33]
  %c = law.collection "c" capacity 9 keyed : {"key": i64, "value": i64}
  law.stage "many" over %items {
  ^bb0(%item: i64, %i: i64):
    %port = law.keyed %c combine {
    ^bb0(%total: i64, %value: i64):
      law.yield %value : i64
    } drop {
      %zero = arith.constant 0 : i64
      law.yield %zero : i64
    }
    law.publish %port = %i, %i : i64, i64
  }
}
