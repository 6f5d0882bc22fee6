// RUN: localmath-opt %s --split-input-file -p 'law-schedule{threads=32 grain=1000},law-lower' | filecheck %s --check-prefixes=CHECK,CPU
// RUN: localmath-opt %s --split-input-file -p 'law-schedule{target=cuda},law-lower' | filecheck %s --check-prefixes=CHECK,GPU

// A stage that cannot fail is one kernel, with no workspace.
// CHECK: workspace = 0 : i64, failures = [], stages = [{name = "assign"
// CHECK-SAME: kernels = ["write"]
// CHECK: plan.entry "run"
// CHECK: plan.kernel "write" [0] to [8]
// CHECK-NEXT: ^bb0(%[[I:\w+]]: index):
// CHECK: %[[VALUE:\w+]] = memref.load %u[%[[I]]]
// CHECK: memref.store %[[VALUE]], %v[%[[I]]]
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  law.stage "assign" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %own = law.read %u[%here] : f32
    %port = law.unique %v
    law.publish %port at %here = %own : f32
  }
}

// -----

// Unique at computed sites: claim, look for conflicts and gaps, and only then write.
// CHECK-LABEL: stages = [{name = "permute"
// CHECK: plan.entry "run"
// CHECK-NOT: memref.store {{.*}} %u[
// CHECK: "memref.atomic_rmw"({{.*}} %claims
// CHECK-NOT: memref.store {{.*}} %u[
// CHECK: plan.kernel "conflicts"
// CHECK-NOT: memref.store {{.*}} %u[
// CHECK: plan.kernel "coverage"
// CHECK-NOT: memref.store {{.*}} %u[
// CHECK: plan.guard 0 {
// CHECK-NEXT: plan.kernel "write"
// CHECK: memref.store {{.*}} %u[
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "permute" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %port = law.unique %u total
    %there = law.at %cells[%k]
    law.publish %port at %there = %x : f32
  }
}

// -----

// A canonical float sum has no atomics once the checks are done.
// CHECK-LABEL: stages = [{name = "deposit"
// CHECK: plan.entry "run"
// CHECK: plan.kernel "report"
// CHECK-NOT: atomic_rmw
// CPU: plan.kernel "route" [0] to [32]
// GPU: plan.sort
// CHECK-NOT: atomic_rmw
// CHECK: plan.kernel "fold"
// CHECK-NOT: atomic_rmw
// CHECK: arith.addf
// CHECK-NOT: atomic_rmw
// CHECK: // -----
builtin.module attributes {law.version = 1} {
  %few = law.space "few" [3]
  %many = law.space "many" [100000]
  %bins = law.field "bins" on %few : f32
  %bigkey = law.field "bigkey" on %many : i64
  law.stage "deposit" over %many {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %port = law.reduce %bins "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %site = law.at %many[%i]
    %label = law.read %bigkey[%site] : i64
    %bin = law.at %few[%label]
    law.publish %port at %bin = %x : f32
  }
}

// -----

// CHECK-LABEL: stages = [{name = "relaxed"
// CHECK: plan.entry "run"
// CPU: memref.subview %copies[
// CPU: plan.kernel "merge"
// GPU: "memref.atomic_rmw"({{.*}}, %bins, {{.*}}) <{kind = 0 : i64}> : (f32
builtin.module attributes {law.version = 1} {
  %few = law.space "few" [3]
  %many = law.space "many" [100000]
  %bins = law.field "bins" on %few : f32
  %bigkey = law.field "bigkey" on %many : i64
  law.stage "relaxed" over %many {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %port = law.reduce %bins "relaxed" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %site = law.at %many[%i]
    %label = law.read %bigkey[%site] : i64
    %bin = law.at %few[%label]
    law.publish %port at %bin = %x : f32
  }
}

// -----

// The tree order needs no atomics either. Only its last kernel touches the destination.
// CHECK-LABEL: stages = [{name = "norm"
// CHECK: plan.entry "run"
// CHECK-NOT: atomic_rmw
// CHECK-NOT: %total[
// CHECK: plan.kernel "root" [] to []
// CHECK: memref.store {{.*}} %total[
builtin.module attributes {law.version = 1} {
  %one = law.space "one" [1]
  %many = law.space "many" [100000]
  %total = law.field "total" on %one : f32
  law.stage "norm" over %many {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %port = law.reduce %total "tree" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %only = law.at %one[%zero]
    law.publish %port at %only = %x : f32
  }
}

// -----

// On a GPU, Resolve has one contest for the score, which rides with the checks, and one for the order.
// CHECK-LABEL: stages = [{name = "nearest"
// CHECK: plan.entry "run"
// CPU: plan.kernel "merge"
// GPU: plan.kernel "check"
// GPU: "memref.atomic_rmw"({{.*}} %best
// GPU: plan.kernel "contest"
// GPU: "memref.atomic_rmw"({{.*}} %best
// CHECK: memref.store {{.*}} %bins[
builtin.module attributes {law.version = 1} {
  %few = law.space "few" [3]
  %many = law.space "many" [100000]
  %bins = law.field "bins" on %few : f32
  %bigkey = law.field "bigkey" on %many : i64
  law.stage "nearest" over %many {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %port = law.resolve %bins scores [i64]
    %site = law.at %many[%i]
    %label = law.read %bigkey[%site] : i64
    %bin = law.at %few[%label]
    law.publish %port at %bin = %x : f32 keys %i : i64
  }
}

// -----

// Collect counts and scans, and tests the capacity before it writes a record.
// CHECK: key = "overflow"
// CHECK-SAME: stages = [{name = "compact"
// CHECK: plan.entry "run"
// CHECK-NOT: memref.store {{.*}} %list
// CHECK: plan.scan
// CHECK-NOT: memref.store {{.*}} %list
// CHECK: plan.guard 0 {
// CHECK: memref.store {{.*}} %list[
// CHECK: memref.store {{.*}} %list_count[
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %list = law.collection "list" capacity 8 : f32
  law.stage "compact" over %many {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %port = law.collect %list
    law.publish %port = %x : f32
  }
}

// -----

// On a GPU, three groups take two bits of a sort, and with one record an item nothing is counted. A CPU counts them.
// CHECK-LABEL: stages = [{name = "group"
// CHECK: plan.entry "run"
// GPU-NOT: plan.scan
// GPU: plan.sort {{.*}} bits 2 using {{.*}} in_spares
// CPU: plan.scan
// CHECK: memref.store {{.*}} %grouped_starts[
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %key = law.field "key" on %cells : i64
  %grouped = law.collection "grouped" capacity 8 groups %few : f32
  law.stage "group" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %port = law.collect %grouped
    %bin = law.at %few[%k]
    law.publish %port at %bin = %x : f32
  }
}

// -----

// CHECK-LABEL: stages = [{name = "filter"
// CHECK: plan.entry "run"
// CPU: plan.scan
// CPU: plan.compress
// GPU-NOT: plan.scan
// GPU: plan.kernel "compact"
// GPU: plan.collective "ballot"
// GPU: plan.peek
// GPU: memref.store {{.*}} %staged
// GPU: plan.kernel "place"
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %load = law.field "load" on %many : f32
  %list = law.collection "list" capacity 8 : f32
  law.stage "filter" over %many {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %port = law.collect %list
    %site = law.at %many[%i]
    %value = law.read %load[%site] : f32
    %large = arith.cmpf ogt, %value, %x : f32
    scf.if %large {
      law.publish %port = %value : f32
    }
  }
}

// -----

// Scattered topology is counted and scanned once, behind a guard or at setup. Then a run only partitions and folds.
// CHECK-LABEL: stages = [{name = "shuffled"
// GPU: plan.sort
// CHECK: plan.entry "run"
// CPU: plan.guard {{[1-9][0-9]*}} {
// CPU: plan.scan
// CPU: plan.kernel "settled"
// GPU-NOT: plan.sort
// GPU: plan.kernel "stage"
// CPU: plan.kernel "partition"
// CHECK-NOT: atomic_rmw
// CHECK: plan.kernel "fold"
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %load = law.field "load" on %many : f32
  %mesh = law.fixed "mesh" %many to %many degree 1 {storage = {coherent = false}}
  law.stage "shuffled" over %many {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %port = law.reduce %load "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %site = law.at %many[%i]
    %end = law.lane %mesh[%site, %zero]
    %node = law.at %many[%end]
    law.publish %port at %node = %x : f32
  }
}

// -----

// The check's evaluation writes a shadow. The destination changes only after the report, by a copy.
// CHECK-LABEL: stages = [{name = "costly_check"
// CHECK: plan.entry "run"
// CHECK: math.sqrt
// CHECK-NOT: memref.store {{.*}} %v[
// CHECK: plan.kernel "report"
// CHECK-NOT: memref.store {{.*}} %v[
// CHECK: plan.guard 0 {
// CHECK-NOT: math.sqrt
// CHECK: memref.store {{.*}} %v[
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  law.stage "costly_check" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %here = law.at %cells[%i]
    %own = law.read %u[%here] : f32
    %port = law.unique %v
    %end = arith.constant 100 : i64
    %root = law.loop %zero to %end maximum 100 carry %own : f32 -> f32 {
    ^bb1(%round: i64, %before: f32):
      %after = math.sqrt %before : f32
      law.next carry %after : f32
    }
    %finite = arith.cmpf ord, %root, %root : f32
    law.check %finite "assertion" "u is negative"
    law.publish %port at %here = %root : f32
  }
}

// -----

// An ordered stage sorts in parallel, and one thread walks.
// CHECK: key = "duplicate_order"
// CHECK-SAME: stages = [{name = "events"
// CHECK: plan.entry "run"
// CHECK: plan.sort {{.*}} bits 64 using
// CHECK: plan.kernel "duplicates"
// CHECK: plan.kernel "walk" [] to []
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "events" over %cells ordered by %key {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %port = law.state %u from %v
    law.publish %port at %here = %x : f32
  }
}
