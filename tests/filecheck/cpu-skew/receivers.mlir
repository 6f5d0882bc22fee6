// RUN: localmath-opt %s -p cpu-skew --split-input-file | filecheck %s

// Receivers are listed by row. Each has a column of the traces, so their order in time is that of its row.
// CHECK: %firsts = plan.memory "firsts"
// CHECK: plan.kernel "postpone"
// CHECK:   memref.load %places[
// CHECK:   memref.store {{.*}} %firsts[
// CHECK: plan.kernel "rows"
// CHECK:   memref.load %firsts[
// CHECK:   scf.while
// CHECK:     memref.store {{.*}} %traces[
builtin.module attributes {plan.options = #law.options<tile = 4>, plan.words = array<i64: 0, 0, 0, 0, 0, 0, 0>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %places = plan.memory "places" <dtypes = ["int64"], role = "field"> : memref<3xi64>
  %traces = plan.memory "traces" <dtypes = ["float32"], role = "field"> : memref<3xf32>
  plan.entry "run" {
    plan.repeat while 6 {
      plan.map "grow" [0] to [64] of [64] {
      ^bb0(%i: index):
        %value = memref.load %u[%i] : memref<64xf32>
        %twice = arith.addf %value, %value : f32
        memref.store %twice, %u[%i] : memref<64xf32>
      }
      plan.stage 1 {
        plan.map "record" [0] to [3] of [3] {
        ^bb0(%r: index):
          %place = memref.load %places[%r] : memref<3xi64>
          %row = arith.index_cast %place : i64 to index
          %value = memref.load %u[%row] : memref<64xf32>
          memref.store %value, %traces[%r] : memref<3xf32>
        }
      }
    }
  }
}

// -----

// A receiver that moves could be at a row whose earlier rounds come later.
// CHECK-LABEL: plan.memory "moving"
// CHECK-NOT: postpone
// CHECK: plan.map "record"
builtin.module attributes {plan.options = #law.options<tile = 4>, plan.words = array<i64: 0, 0, 0, 0, 0, 0, 0>} {
  %moving = plan.memory "moving" <dtypes = ["int64"], role = "field"> : memref<1xi64>
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<64xf32>
  %traces = plan.memory "traces" <dtypes = ["float32"], role = "field"> : memref<3xf32>
  plan.entry "run" {
    plan.repeat while 6 {
      plan.map "grow" [0] to [64] of [64] {
      ^bb0(%i: index):
        %value = memref.load %u[%i] : memref<64xf32>
        %twice = arith.addf %value, %value : f32
        memref.store %twice, %u[%i] : memref<64xf32>
      }
      plan.stage 1 {
        plan.map "record" [0] to [3] of [3] {
        ^bb0(%r: index):
          %first = arith.constant 0 : index
          %place = memref.load %moving[%first] : memref<1xi64>
          %row = arith.index_cast %place : i64 to index
          %value = memref.load %u[%row] : memref<64xf32>
          memref.store %value, %traces[%r] : memref<3xf32>
        }
      }
      plan.kernel "move" [] to [] {
        %first = arith.constant 0 : index
        %place = memref.load %moving[%first] : memref<1xi64>
        %other = arith.xori %place, %place : i64
        memref.store %other, %moving[%first] : memref<1xi64>
      }
    }
  }
}
