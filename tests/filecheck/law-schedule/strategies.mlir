// RUN: localmath-opt %s --split-input-file -p 'law-schedule{threads=32 grain=1000}' | filecheck %s --check-prefixes=CHECK,CPU
// RUN: localmath-opt %s --split-input-file -p 'law-schedule{target=cuda}' | filecheck %s --check-prefixes=CHECK,GPU

// CHECK-LABEL: law.stage "own_element"
// CHECK: strategy = "direct", reason = "each item has a destination of its own"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "own_element" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %port = law.unique %u
    law.publish %port at %here = %x : f32
  }
}

// -----

// CHECK-LABEL: law.stage "permute"
// CHECK: strategy = "scatter", reason = "writers claim their destinations first
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "permute" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %port = law.unique %u
    %there = law.at %cells[%k]
    law.publish %port at %there = %x : f32
  }
}

// -----

// CHECK-LABEL: law.stage "small_sum"
// CPU: strategy = "serial", reason = "there is too little work for a second thread"
// GPU: strategy = "sorted"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %bins = law.field "bins" on %few : f32
  %key = law.field "key" on %cells : i64
  law.stage "small_sum" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %port = law.reduce %bins "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %bin = law.at %few[%k]
    law.publish %port at %bin = %x : f32
  }
}

// -----

// A float sum must keep its order, so it never takes private copies or atomics.
// CHECK-LABEL: law.stage "deposit"
// CPU-SAME: workers = 32
// CPU: strategy = "route-writes", reason = "the destinations are scattered
// GPU: strategy = "sorted", reason = "writes are sorted stably by destination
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

// Unless the law says that it may.
// CHECK-LABEL: law.stage "relaxed"
// CPU: strategy = "private"
// GPU: strategy = "atomic"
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

// Integers add to the same bits in any order.
// CHECK-LABEL: law.stage "histogram"
// CPU: strategy = "private", reason = "copies merged in the order of the threads give the same result
// GPU: strategy = "atomic", reason = "the operation may go in any order"
builtin.module attributes {law.version = 1} {
  %few = law.space "few" [3]
  %many = law.space "many" [100000]
  %bigkey = law.field "bigkey" on %many : i64
  %counts = law.field "counts" on %few : i64
  law.stage "histogram" over %many {
  ^bb0(%item: i64, %i: i64):
    %two = arith.constant 2 : i64
    %port = law.reduce %counts "canonical" combine {
    ^bb1(%sum: i64, %term: i64):
      %next = arith.addi %sum, %term : i64
      law.yield %next : i64
    }
    %site = law.at %many[%i]
    %label = law.read %bigkey[%site] : i64
    %bin = law.at %few[%label]
    law.publish %port at %bin = %two : i64
  }
}

// -----

// A difference does not.
// CHECK-LABEL: law.stage "countdown"
// CPU: strategy = "route-writes"
// GPU: strategy = "sorted"
builtin.module attributes {law.version = 1} {
  %few = law.space "few" [3]
  %many = law.space "many" [100000]
  %bigkey = law.field "bigkey" on %many : i64
  %counts = law.field "counts" on %few : i64
  law.stage "countdown" over %many {
  ^bb0(%item: i64, %i: i64):
    %two = arith.constant 2 : i64
    %port = law.reduce %counts "canonical" combine {
    ^bb1(%rest: i64, %term: i64):
      %next = arith.subi %rest, %term : i64
      law.yield %next : i64
    }
    %site = law.at %many[%i]
    %label = law.read %bigkey[%site] : i64
    %bin = law.at %few[%label]
    law.publish %port at %bin = %two : i64
  }
}

// -----

// CHECK-LABEL: law.stage "cloud_in_cell"
// CPU: strategy = "route-items", reason = "an item's writes lie together
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %bigkey = law.field "bigkey" on %many : i64
  %load = law.field "load" on %many : f32
  law.stage "cloud_in_cell" over %many {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %port = law.reduce %load "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %site = law.at %many[%i]
    %cell = law.read %bigkey[%site] : i64
    %left = law.at %many[%cell]
    %right = law.at %many[%cell] offset [1]
    law.publish %port at %left = %x : f32
    law.publish %port at %right = %x : f32
  }
}

// -----

// CHECK-LABEL: law.stage "assemble"
// CPU: strategy = "owner", reason = "the topology is coherent
// GPU: strategy = "sorted", reason = "the destinations follow from topology
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %load = law.field "load" on %many : f32
  %mesh = law.fixed "mesh" %many to %many degree 1
  law.stage "assemble" over %many {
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

// CHECK-LABEL: law.stage "assemble_shuffled"
// CPU: strategy = "buckets", reason = "the topology is scattered
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %load = law.field "load" on %many : f32
  %mesh = law.fixed "mesh" %many to %many degree 1 {storage = {coherent = false}}
  law.stage "assemble_shuffled" over %many {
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

// CHECK-LABEL: law.stage "coarsen"
// CPU: strategy = "owner", reason = "the destinations follow from the item
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %load = law.field "load" on %many : f32
  law.stage "coarsen" over %many {
  ^bb0(%item: i64, %i: i64):
    %two = arith.constant 2 : i64
    %x = arith.constant 1.0 : f32
    %port = law.reduce %load "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %half = arith.divui %i, %two : i64
    %coarse = law.at %many[%half]
    law.publish %port at %coarse = %x : f32
  }
}

// -----

// CHECK-LABEL: law.stage "norm"
// CHECK: strategy = "tree", reason = "the tree order was asked for"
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

// CHECK-LABEL: law.stage "nearest"
// CPU: strategy = "private"
// GPU: strategy = "contest", reason = "atomic minima over the keys and then the order find each winner"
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

// CHECK-LABEL: law.stage "collections"
// CHECK: law.collect %list {{.*}}strategy = "append", reason = "counts and a scan
// CPU: law.collect %grouped {{.*}}strategy = "group", reason = "records are counted by group
// GPU: law.collect %grouped {{.*}}strategy = "sort"
// CHECK: law.collect %ranked {{.*}}strategy = "sort", reason = "records are staged in canonical order
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %list = law.collection "list" capacity 8 : f32
  %grouped = law.collection "grouped" capacity 8 groups %few : f32
  %ranked = law.collection "ranked" capacity 8 : f32
  law.stage "collections" over %cells {
  ^bb0(%item: i64, %i: i64):
    %plain = law.collect %list
    %by_group = law.collect %grouped
    %by_key = law.collect %ranked by [i64]
  }
}

// -----

// CHECK-LABEL: law.stage "recurrence"
// CHECK: strategy = "walk", reason = "each item sees the writes of those before it"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "recurrence" over %cells ordered {
  ^bb0(%item: i64, %i: i64):
    %port = law.state %u from %u
  }
}
