// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p fold-by-tree

builtin.module attributes {plan.options = #law.options<threads = 2>} {
  %key = plan.memory "key" <dtypes = ["int64"], role = "field"> : memref<4096xi64>
  %bins = plan.memory "bins" <dtypes = ["float32"], role = "field"> : memref<8xf32>
  plan.entry "run" {
    // expected-error @+1 {{this method needs a map of its own}}
    %sum = plan.fold <method = "tree", writes = {shape = [8], least = 1}, kinds = ["addf"], root = [0]> into %bins : memref<8xf32>
    plan.map "fold" [0] to [4096] of [4096] attributes {plan.workers = 2} {
    ^bb0(%i: index):
      %one = arith.constant 1.0 : f32
      %k = memref.load %key[%i] : memref<4096xi64>
      %bin = arith.index_cast %k : i64 to index
      plan.emit %sum[%bin] = %one : f32
      %true = arith.constant true
      plan.notice %true
    }
    plan.commit %sum
  }
}

// -----

builtin.module attributes {plan.options = #law.options<threads = 2>} {
  %key = plan.memory "key" <dtypes = ["int64"], role = "field"> : memref<4096xi64>
  %bins = plan.memory "bins" <dtypes = ["float32"], role = "field"> : memref<8xf32>
  plan.entry "run" {
    // expected-error @+1 {{only a tree has a `root`}}
    %sum = plan.fold <method = "tree", writes = {shape = [8], least = 1}, kinds = ["addf"]> into %bins : memref<8xf32>
    plan.map "fold" [0] to [4096] of [4096] attributes {plan.workers = 2} {
    ^bb0(%i: index):
      %one = arith.constant 1.0 : f32
      %k = memref.load %key[%i] : memref<4096xi64>
      %bin = arith.index_cast %k : i64 to index
      plan.emit %sum[%bin] = %one : f32
    }
    plan.commit %sum
  }
}
