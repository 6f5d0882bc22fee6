// RUN: localmath-opt %s -p 'law-schedule,law-bufferize' | filecheck %s
// RUN: localmath-opt %s -p 'law-specialize{extents="n=5"}' | filecheck %s --check-prefix FIXED
// RUN: sed 's/ room 64//' %s | not localmath-opt -p 'law-schedule,law-bufferize' 2>&1 | filecheck %s --check-prefix UNBOUNDED

builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" ["n"]
  %key = law.field "key" on %cells : i64
  law.stage "look_up" over %cells {
  ^bb0(%item: i64, %i: i64):
    %to_key = law.unique %key
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %array = law.array "n + 1" of i64 room 64
    %slot = law.slot %k below "n + 1"
    %value = law.get %array[%slot] : i64
    law.publish %to_key at %here = %value : i64
  }
}

// CHECK: the room left in local array 0{{.*}}-n + 63
// CHECK: memref.alloca() : memref<64xi64>
// CHECK: expected = "0 <= index <", bound = "n + 1"

// FIXED: law.array 6 of i64{{$}}
// FIXED: law.slot %k below 6

// UNBOUNDED: nothing bounds this array's size, n + 1
