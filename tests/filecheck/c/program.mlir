// RUN: localmath-opt %s --split-input-file -p 'lower-to-cpu{threads=4 grain=1000}' -t c | filecheck %s

// Small work starts no threads, and a law without a scan or a sort has none of their text.
// CHECK: #define LM_USES_THREADS 0
// CHECK-NOT: lm_scan
// CHECK: void lm_write_{{[0-9]+}}(f32 *restrict u_{{[0-9]+}})
// CHECK-NOT: lm_part
// CHECK: i64 lm_setup(const lm_arguments *arguments)
// CHECK-NOT: lm_part
// CHECK: i64 lm_run(const lm_arguments *arguments)
// CHECK: // -----
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "small" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %port = law.unique %u
    law.publish %port at %here = %x : f32
  }
}

// -----

// A repeat runs in C, and looks for an interrupt between rounds.
// CHECK: LM_INDEPENDENT{{$}}
// CHECK: void [[PART:lm_part_[0-9]+]](const void *context, i64 part
// CHECK: i64 lm_run_steps(
// CHECK: for (;;) {
// CHECK: lm_parallel(arguments, [[PART]], arguments, 4);
// CHECK: lm_interrupted(execution)
// CHECK: // -----
builtin.module attributes {law.version = 1} {
  %plate = law.space "plate" [64, 64]
  %n = law.parameter "n" : i64
  %a = law.field "a" on %plate : f32
  law.repeat times %n {
    law.stage "threaded" over %plate {
    ^bb0(%item: i64, %i: i64, %j: i64):
      %port = law.unique %a
      %north = law.at %plate[%i, %j] offset [-1, 0] wrap [0, 1]
      %east = law.at %plate[%i, %j] offset [0, 1] wrap [0, 1]
      %above = law.read %a[%north] : f32
      %beside = law.read %a[%east] : f32
      %sum = arith.addf %above, %beside : f32
      %centre = law.at %plate[%i, %j]
      law.publish %port at %centre = %sum : f32
    }
  }
}

// -----

// CHECK: i64 lm_run_steps(
// CHECK: lm_scan(
// CHECK: lm_sort_u32(
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %list = law.collection "list" capacity 7 : f32
  law.stage "sorting" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %own = law.read %u[%here] : f32
    %port = law.collect %list by [f32]
    law.publish %port = %x : f32 keys %own : f32
  }
}
