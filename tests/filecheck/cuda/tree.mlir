// REQUIRES: nvrtc
// RUN: localmath-opt %s -p lower-to-cuda -t ptx | filecheck %s

// A tree halves through shared memory down to one warp, and then with shuffles.
// CHECK:     .entry lm_tree
// CHECK-DAG: st.shared.f32
// CHECK-DAG: bar.sync
// CHECK-DAG: shfl.sync.down

builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [100000]
  %one = law.space "one" [1]
  %total = law.field "total" on %one : f32
  %x = law.field "x" on %items : f32
  law.stage "sum" over %items {
  ^bb0(%item: i64, %i: i64):
    %port = law.reduce %total "tree" combine {
    ^bb0(%so_far: f32, %next: f32):
      %sum = arith.addf %so_far, %next : f32
      law.yield %sum : f32
    }
    %here = law.at %items[%i]
    %value = law.read %x[%here] : f32
    %zero = arith.constant 0 : i64
    %only = law.at %one[%zero]
    law.publish %port at %only = %value : f32
  }
}
