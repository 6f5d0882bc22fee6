// RUN: localmath-opt %s --split-input-file -p 'law-distribute{rank=1 ranks=2}' | localmath-opt --split-input-file | filecheck %s

// A rank appends its own items' records to an outbox. The stage that reads through the list runs where that has its items,
// reads beside the records, and runs again in order if it fails.
// CHECK: law.stage "sort" over %particles_part
// CHECK: law.collect %members_outbox
// CHECK: law.deal 0 "sort" of %members_outbox with %members_count, %members_records, %members_bounds
// CHECK-NEXT: law.tour 1 by %members_records live %members_count {{.*}} with %x, %cell, %x_listed, %cell_visiting
// CHECK: law.fetch {{.*}} of %members_bounds, %members_bounds_whole
// CHECK: law.stage "meet.follow"
// CHECK: law.fetch {{.*}} of %members_records, %x_listed, %members_records_whole, %x_listed_whole
// CHECK-NEXT: law.repeat rounds 2 until %meet_done
// CHECK: law.stage "meet" over %meet_visitors prefix %meet_count attributes {agreement = 1 : i64, forgiven = true}
// CHECK: law.read %x_listed_whole
// CHECK: law.return {{.*}} with %force_visiting, %force
builtin.module attributes {law.version = 1 : i64} {
  %particles = law.space "particles" [65536]
  %cells = law.space "cells" [70000]
  %cell = law.field "cell" on %particles : i64
  %x = law.field "x" on %particles : f32
  %force = law.field "force" on %particles : f32
  %members = law.collection "members" capacity 65536 groups %cells : i64
  law.stage "sort" over %particles {
  ^bb0(%item: i64, %p: i64):
    %out = law.collect %members
    %here = law.at %particles[%p]
    %c = law.read %cell[%here] : i64
    %group = law.at %cells[%c]
    law.publish %out at %group = %p : i64
  }
  law.stage "meet" over %particles {
  ^bb0(%item: i64, %p: i64):
    %out = law.unique %force
    %zero = arith.constant 0.0 : f32
    %here = law.at %particles[%p]
    %c = law.read %cell[%here] : i64
    %group = law.at %cells[%c]
    %begin, %end = law.group %members[%group]
    %sum = law.loop %begin to %end maximum 65536 carry %zero : f32 -> f32 {
    ^bb1(%k: i64, %so_far: f32):
      %place = law.at %members[%k]
      %q = law.read %members[%place] : i64
      %there = law.at %particles[%q]
      %other = law.read %x[%there] : f32
      %next = arith.addf %so_far, %other : f32
      law.next carry %next : f32
    }
    law.publish %out at %here = %sum : f32
  }
}

// -----

// Every rank holds a small one, and publishes all the records.
// CHECK-NOT: law.deal
// CHECK: law.stage "keep.fold" over %items
// CHECK: law.collect %kept
builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [100]
  %kept = law.collection "kept" capacity 100 : i64
  law.stage "keep" over %items {
  ^bb0(%item: i64, %i: i64):
    %out = law.collect %kept
    law.publish %out = %i : i64
  }
}
