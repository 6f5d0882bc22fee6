// REQUIRES: nvrtc
// RUN: localmath-opt %s -p lower-to-cuda -t ptx | filecheck %s --check-prefix=ORDERED
// RUN: localmath-opt %s -p lower-to-cuda -t ptx | filecheck %s --check-prefix=SORTED
// RUN: sed 's/ "canonical"/ "relaxed"/' %s | localmath-opt -p lower-to-cuda -t ptx | filecheck %s --check-prefix=RELAXED
// RUN: sed 's/arith.addf/arith.maximumf/' %s | localmath-opt -p lower-to-cuda -t ptx | filecheck %s --check-prefix=GREATEST
// RUN: sed 's/arith.addf/arith.addi/; s/: f32/: i32/g' %s | localmath-opt -p lower-to-cuda -t ptx | filecheck %s --check-prefix=INTEGER

// A float sum in canonical order is sorted and folded, with no float atomic anywhere.
// ORDERED-NOT:  {{(atom|red)(\.[a-z]+)*\.f(32|64)}}
// SORTED:       .entry lm_sort_move_32
// SORTED:       match.any.sync
// SORTED:       add.rn.f32

// RELAXED-NOT:  lm_sort
// RELAXED:      {{(atom|red)}}.global.add.f32

// These have the same bits in any order.
// GREATEST-NOT: lm_sort
// GREATEST:     atom.global.cas.b32
// INTEGER-NOT:  lm_sort
// INTEGER:      {{(atom|red)}}.global.add.u32

builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [100000]
  %bins = law.space "bins" [1000]
  %total = law.field "total" on %bins : f32
  %x = law.field "x" on %items : f32
  %key = law.field "key" on %items : i64
  law.stage "deposit" over %items {
  ^bb0(%item: i64, %i: i64):
    %port = law.reduce %total "canonical" combine {
    ^bb0(%so_far: f32, %next: f32):
      %sum = arith.addf %so_far, %next : f32
      law.yield %sum : f32
    }
    %here = law.at %items[%i]
    %value = law.read %x[%here] : f32
    %bin = law.read %key[%here] : i64
    %there = law.at %bins[%bin]
    law.publish %port at %there = %value : f32
  }
}
