// RUN: REFUSALS

builtin.module attributes {law.version = 1 : i64} {
  // expected-error @+1 {{a keyed collection's record is a key and a value}}
  %bare = law.collection "bare" capacity 4 keyed : i64
  %items = law.space "items" [4]
  %list = law.collection "list" capacity 4 : {"key": i64, "value": i64}
  %table = law.collection "table" capacity 4 keyed : {"key": i32, "value": i64}
  law.stage "search" over %items {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{the collection is not keyed}}
    %first = law.find %list[%i] : i64
    // expected-error @+1 {{these are not one key}}
    %second = law.find %table[%i] : i64
  }
  law.stage "append" over %items {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{a keyed collection is written through law.keyed}}
    %port = law.collect %table
  }
}
