// RUN: localmath-opt %s --split-input-file -p cpu-chain | filecheck %s

// The sum is looked at between two loops.
// CHECK: plan.kernel
// CHECK-NOT: scf.while
builtin.module attributes {plan.options = #law.options<>} {
  %starts = plan.memory "starts" <dtypes = ["int64"], role = "field"> : memref<28xi64>
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.kernel "cells" [] to [] {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %cells = arith.constant 27 : index
      %zero = arith.constant 0.0 : f32
      %total = scf.for %cell = %c0 to %cells step %c1 iter_args(%so_far = %zero) -> (f32) {
        %stored = memref.load %starts[%cell] : memref<28xi64>
        %end = arith.index_cast %stored : i64 to index
        %after = scf.for %k = %c0 to %end step %c1 iter_args(%sum = %so_far) -> (f32) {
          %term = memref.load %x[%k] : memref<64xf32>
          %next = arith.addf %sum, %term : f32
          scf.yield %next : f32
        }
        %twice = arith.addf %after, %after : f32
        scf.yield %twice : f32
      }
      memref.store %total, %x[%c0] : memref<64xf32>
    }
  }
}

// -----

// A loop changes the next one's range.
// CHECK: plan.kernel
// CHECK-NOT: scf.while
builtin.module attributes {plan.options = #law.options<>} {
  %starts = plan.memory "starts" <dtypes = ["int64"], role = "field"> : memref<28xi64>
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  plan.entry "run" {
    plan.kernel "cells" [] to [] {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %cells = arith.constant 27 : index
      %zero = arith.constant 0.0 : f32
      %total = scf.for %cell = %c0 to %cells step %c1 iter_args(%so_far = %zero) -> (f32) {
        %stored = memref.load %starts[%cell] : memref<28xi64>
        %end = arith.index_cast %stored : i64 to index
        %after = scf.for %k = %c0 to %end step %c1 iter_args(%sum = %so_far) -> (f32) {
          %term = memref.load %x[%k] : memref<64xf32>
          %next = arith.addf %sum, %term : f32
          memref.store %stored, %starts[%k] : memref<28xi64>
          scf.yield %next : f32
        }
        scf.yield %after : f32
      }
      memref.store %total, %x[%c0] : memref<64xf32>
    }
  }
}
