// RUN: localmath-opt %s --split-input-file -p 'law-schedule{threads=2 grain=1000}' | filecheck %s --check-prefixes=CHECK,CPU
// RUN: localmath-opt %s --split-input-file -p 'law-schedule{target=cuda}' | filecheck %s --check-prefixes=CHECK,GPU

// With few threads it is cheaper for each to look at every item than to send writes around.
// CHECK-LABEL: law.stage "deposit"
// CPU: strategy = "sift-copies", reason = "a few threads sift many items into copies{{.*}} checks = true
// GPU: strategy = "sorted"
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

// A loop in the body does not go into vectors.
// CHECK-LABEL: law.stage "deposit_in_a_loop"
// CPU: strategy = "route-writes"
builtin.module attributes {law.version = 1} {
  %few = law.space "few" [3]
  %many = law.space "many" [100000]
  %bins = law.field "bins" on %few : f32
  %bigkey = law.field "bigkey" on %many : i64
  law.stage "deposit_in_a_loop" over %many {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %x = arith.constant 1.0 : f32
    %port = law.reduce %bins "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %site = law.at %many[%i]
    %label = law.read %bigkey[%site] : i64
    %bin = law.at %few[%label]
    law.loop %zero to %label maximum 2 {
    ^bb2(%round: i64):
      law.publish %port at %bin = %x : f32
      law.next
    }
  }
}

// -----

// CHECK-LABEL: law.stage "filter"
// CPU: strategy = "compress", reason = "records are evaluated in vectors
// GPU: strategy = "compress", reason = "a block evaluates its items once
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

// The check needs the loop's result, so the loop would otherwise run twice.
// CHECK-LABEL: law.stage "costly_check"
// CHECK: strategy = "shadow", reason = "the checks need most of the body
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

// This one needs one read.
// CHECK-LABEL: law.stage "cheap_check"
// CHECK: strategy = "direct"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  law.stage "cheap_check" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %own = law.read %u[%here] : f32
    %port = law.unique %v
    %finite = arith.cmpf ord, %own, %own : f32
    law.check %finite "assertion" "u is not a number"
    law.publish %port at %here = %own : f32
  }
}

// -----

// A score and a number take one word; the payload would take another. The batches make the checks too.
// CHECK-LABEL: law.stage "wide_payload"
// CPU: strategy = "winners", reason = {{.*}}, batches = true, checks = true
// GPU: strategy = "contest"
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %few = law.space "few" [64]
  %image = law.field "image" on %few : i64
  %depth = law.field "depth" on %many : f32
  %colour = law.field "colour" on %many : i64
  %key = law.field "key" on %many : i64
  law.stage "wide_payload" over %many {
  ^bb0(%item: i64, %i: i64):
    %port = law.resolve %image scores [f32]
    %here = law.at %many[%i]
    %score = law.read %depth[%here] : f32
    %payload = law.read %colour[%here] : i64
    %label = law.read %key[%here] : i64
    %pixel = law.at %few[%label]
    law.publish %port at %pixel = %payload : i64 keys %score : f32
  }
}

// -----

// This cell is one word already.
// CHECK-LABEL: law.stage "narrow_payload"
// CPU: strategy = "private"
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %few = law.space "few" [64]
  %image = law.field "image" on %few : f32
  %depth = law.field "depth" on %many : f32
  %colour = law.field "colour" on %many : f32
  %key = law.field "key" on %many : i64
  law.stage "narrow_payload" over %many {
  ^bb0(%item: i64, %i: i64):
    %port = law.resolve %image scores [f32]
    %here = law.at %many[%i]
    %score = law.read %depth[%here] : f32
    %payload = law.read %colour[%here] : f32
    %label = law.read %key[%here] : i64
    %pixel = law.at %few[%label]
    law.publish %port at %pixel = %payload : f32 keys %score : f32
  }
}

// -----

// The high bits of a long integer seldom differ.
// CHECK-LABEL: law.stage "long_score"
// CPU: strategy = "private"
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %few = law.space "few" [64]
  %image = law.field "image" on %few : i64
  %depth = law.field "depth" on %many : i64
  %colour = law.field "colour" on %many : i64
  %key = law.field "key" on %many : i64
  law.stage "long_score" over %many {
  ^bb0(%item: i64, %i: i64):
    %port = law.resolve %image scores [i64]
    %here = law.at %many[%i]
    %score = law.read %depth[%here] : i64
    %payload = law.read %colour[%here] : i64
    %label = law.read %key[%here] : i64
    %pixel = law.at %few[%label]
    law.publish %port at %pixel = %payload : i64 keys %score : i64
  }
}

// -----

// CHECK-LABEL: law.stage "crowded"
// CPU: strategy = "sift-copies", reason = {{.*}}, checks = true
builtin.module attributes {law.version = 1} {
  %grid = law.space "grid" [64]
  %many = law.space "many" [100000]
  %bins = law.field "bins" on %grid : f32
  %position = law.field "position" on %many : f32
  law.stage "crowded" over %many {
  ^bb0(%item: i64, %i: i64):
    %port = law.reduce %bins "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %here = law.at %many[%i]
    %x = law.read %position[%here] : f32
    %cell = arith.fptosi %x : f32 to i64
    %left = law.at %grid[%cell]
    %right = law.at %grid[%cell] offset [1]
    law.publish %port at %left = %x : f32
    law.publish %port at %right = %x : f32
  }
}

// -----

// Copying so many destinations would cost more than testing each item.
// CHECK-LABEL: law.stage "sparse"
// CPU: strategy = "sift", reason
// CPU-NOT: checks = true
builtin.module attributes {law.version = 1} {
  %grid = law.space "grid" [1000000]
  %many = law.space "many" [100000]
  %bins = law.field "bins" on %grid : f32
  %position = law.field "position" on %many : f32
  law.stage "sparse" over %many {
  ^bb0(%item: i64, %i: i64):
    %port = law.reduce %bins "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %here = law.at %many[%i]
    %x = law.read %position[%here] : f32
    %cell = arith.fptosi %x : f32 to i64
    %left = law.at %grid[%cell]
    %right = law.at %grid[%cell] offset [1]
    law.publish %port at %left = %x : f32
    law.publish %port at %right = %x : f32
  }
}
