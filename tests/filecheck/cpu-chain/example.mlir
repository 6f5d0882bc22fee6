// RUN: localmath-opt %s -p 'cpu-chain' | filecheck %s

// CHECK: scf.for %cell
// CHECK:   memref.load %starts[%cell]
// CHECK:   scf.yield %so_far
// CHECK: scf.while
// CHECK:   scf.for
// CHECK:     memref.load %x[
// CHECK:     arith.addf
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
        scf.yield %after : f32
      }
      memref.store %total, %x[%c0] : memref<64xf32>
    }
  }
}
