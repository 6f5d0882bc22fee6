// RUN: localmath-opt %s --split-input-file -p 'law-schedule{threads=2},law-lower' | filecheck %s
// RUN: localmath-opt %s --split-input-file -p 'law-schedule{threads=16}' | filecheck %s --check-prefix=MANY

// The repeat keeps the keys, so its first round checks them, and finds each owner's span.
// CHECK-LABEL: stages = [{name = "kept"
// CHECK-SAME: strategy = "owner"
// CHECK: plan.kernel "next_epoch"
// CHECK: plan.repeat
// CHECK:   plan.kernel "version"
// CHECK:   plan.kernel "check"
// CHECK:   plan.kernel "settled"
// CHECK:   plan.kernel "spans"
// CHECK:   plan.kernel "overlap"
// CHECK:   plan.kernel "settled"
// CHECK:   plan.kernel "fold" [0] to [2]
// MANY: strategy = "route-writes"
builtin.module attributes {law.version = 1} {
  %edges = law.space "edges" [1000000]
  %nodes = law.space "nodes" [500000]
  %key = law.field "key" on %edges : i64
  %total = law.field "total" on %nodes : f32
  law.repeat rounds 8 {
    law.stage "kept" over %edges {
    ^bb0(%item: i64, %i: i64):
      %port = law.reduce %total "canonical" combine {
      ^bb1(%sum: f32, %term: f32):
        %next = arith.addf %sum, %term : f32
        law.yield %next : f32
      }
      %here = law.at %edges[%i]
      %k = law.read %key[%here] : i64
      %other = arith.addi %k, %k : i64
      %one = arith.constant 1.0 : f32
      %first = law.at %nodes[%k]
      %second = law.at %nodes[%other]
      law.publish %port at %first = %one : f32
      law.publish %port at %second = %one : f32
    }
  }
}

// -----

// CHECK-LABEL: stages = [{name = "changed"
// CHECK-SAME: strategy = "serial"
// CHECK-NOT: plan.kernel "{{next_epoch|version}}"
builtin.module attributes {law.version = 1} {
  %edges = law.space "edges" [1000000]
  %nodes = law.space "nodes" [500000]
  %key = law.field "key" on %edges : i64
  %total = law.field "total" on %nodes : f32
  law.repeat rounds 8 {
    law.stage "changed" over %edges {
    ^bb0(%item: i64, %i: i64):
      %port = law.reduce %total "canonical" combine {
      ^bb1(%sum: f32, %term: f32):
        %next = arith.addf %sum, %term : f32
        law.yield %next : f32
      }
      %here = law.at %edges[%i]
      %k = law.read %key[%here] : i64
      %other = arith.addi %k, %k : i64
      %one = arith.constant 1.0 : f32
      %first = law.at %nodes[%k]
      %second = law.at %nodes[%other]
      law.publish %port at %first = %one : f32
      law.publish %port at %second = %one : f32
    }
    law.stage "renumber" over %edges {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %key
      %here = law.at %edges[%i]
      law.publish %port at %here = %i : i64
    }
  }
}
