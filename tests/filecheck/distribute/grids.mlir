// RUN: localmath-opt %s --split-input-file -p 'law-distribute{rank=1 ranks=3}' | filecheck %s
// RUN: localmath-opt %s --split-input-file -p 'law-distribute{rank=0 ranks=3}' | filecheck %s --check-prefix=FIRST

// Ten cells do not divide by three. The binder keeps its global value, and only the first rank still wraps.
// CHECK-LABEL: law.rank = {rank = 1 : i64, ranks = 3 : i64}
// CHECK-NEXT: law.space "cells_part" [4] {part = {holds = {{.+}}2 : i64, 6 : i64{{.+}}, owns = {{.+}}1 : i64, 4 : i64
// CHECK: law.repeat rounds 5
// CHECK-NEXT: law.exchange 0 of %u
// CHECK-NEXT: law.stage "turn" over %cells_part within [1, 4]
// CHECK: %[[ORIGIN:.+]] = arith.constant 2
// CHECK-NEXT: %[[GLOBAL:.+]] = arith.addi %i, %[[ORIGIN]]
// CHECK: law.at %cells_part[%i] offset [-1]{{$}}
// CHECK: arith.addi %x, %[[GLOBAL]]
// FIRST: law.space "cells_part" [4] {part = {holds = {{.+}}-1 : i64, 3 : i64
// FIRST: law.stage "turn" over %cells_part within [0, 3]
// FIRST: law.at %cells_part[%i] offset [-1] wrap [0]
// FIRST: arith.addi %x, %i
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [10]
  %u = law.field "u" on %cells : i64
  law.repeat rounds 5 {
    law.stage "turn" over %cells {
    ^bb0(%item: i64, %i: i64):
      %out = law.unique %u
      %left = law.at %cells[%i] offset [-1] wrap [0]
      %x = law.read %u[%left] : i64
      %sum = arith.addi %x, %i : i64
      %here = law.at %cells[%i]
      law.publish %out at %here = %sum : i64
    }
  }
}

// -----

// The halo of u is still fresh in the second stage, and that of a field which nothing writes always is.
// CHECK-LABEL: law.field "fixed"
// CHECK-NEXT: law.exchange 0 of %u{{$}}
// CHECK-NEXT: law.stage "first" over %cells_part within [0, 3]
// CHECK-NOT: law.exchange
// CHECK: law.stage "second"
builtin.module attributes {law.version = 1 : i64} {
  %cells = law.space "cells" [9]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  %fixed = law.field "fixed" on %cells : f32
  law.stage "first" over %cells halo [1] {
  ^bb0(%item: i64, %i: i64):
    %out = law.unique %v
    %right = law.at %cells[%i] offset [1]
    %x = law.read %u[%right] : f32
    %y = law.read %fixed[%right] : f32
    %sum = arith.addf %x, %y : f32
    %here = law.at %cells[%i]
    law.publish %out at %here = %sum : f32
  }
  law.stage "second" over %cells halo [1] {
  ^bb0(%item: i64, %i: i64):
    %out = law.unique %u
    %right = law.at %cells[%i] offset [1]
    %x = law.read %u[%right] : f32
    %here = law.at %cells[%i]
    law.publish %out at %here = %x : f32
  }
}
