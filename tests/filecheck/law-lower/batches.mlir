// RUN: localmath-opt %s --split-input-file -p 'law-schedule{threads=2 grain=1000},law-lower' | filecheck %s

// The fold makes the checks, and never reads the payload. Only the last kernel does, for each winner.
// CHECK-LABEL: stages = [{name = "nearest"
// CHECK-SAME: kernels = ["fold", "report", "merge", "settle"]
// CHECK: plan.kernel "fold"
// CHECK-NOT: %colour[
// CHECK: arith.minui
// CHECK-NOT: %colour[
// CHECK: plan.kernel "settle"
// CHECK: memref.load %colour[
// CHECK: memref.store {{.*}} %image[
builtin.module attributes {law.version = 1} {
  %many = law.space "many" [100000]
  %few = law.space "few" [64]
  %image = law.field "image" on %few : i64
  %depth = law.field "depth" on %many : f32
  %colour = law.field "colour" on %many : i64
  %key = law.field "key" on %many : i64
  law.stage "nearest" over %many {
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

// Both writes go through one view of the copy. The destination changes only after a failure would be reported.
// CHECK-LABEL: stages = [{name = "spread"
// CHECK-SAME: kernels = ["fold", "report", "settle"]
// CHECK: arith.fptosi {{.*}} {plan.tentative = true, plan.indexes = true}
// CHECK: memref.subview {{.*}} [2, 1] [1, 1]
// CHECK-NOT: memref.store {{.*}} %bins[
// CHECK: plan.kernel "settle"
// CHECK: memref.store {{.*}} %bins[
builtin.module attributes {law.version = 1} {
  %grid = law.space "grid" [64]
  %many = law.space "many" [100000]
  %bins = law.field "bins" on %grid : f32
  %position = law.field "position" on %many : f32
  law.stage "spread" over %many {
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
