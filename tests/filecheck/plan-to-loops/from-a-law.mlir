// RUN: localmath-opt %s --split-input-file -p law-schedule,law-lower,plan-to-loops | filecheck %s

// An interior stencil is a plain affine nest.
// CHECK-LABEL: stages = [{name = "interior"
// CHECK: affine.for %[[I:\w+]] = 1 to 63 {
// CHECK: affine.for %[[J:\w+]] = 2 to 50 {
// CHECK-NEXT: affine.load %a[%[[I]] + -1, %[[J]] + 2]
// CHECK-NEXT: affine.store %{{\w+}}, %b[%[[I]], %[[J]]]
// CHECK-NEXT: } {plan.independent = true}
builtin.module attributes {law.version = 1} {
  %plate = law.space "plate" [64, 64]
  %a = law.field "a" on %plate : f32
  %b = law.field "b" on %plate : f32
  law.stage "interior" over %plate halo [1, 2] {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.unique %b
    %near = law.at %plate[%i, %j] offset [-1, 2]
    %value = law.read %a[%near] : f32
    %centre = law.at %plate[%i, %j]
    law.publish %port at %centre = %value : f32
  }
}

// -----

// A large result that nothing reads is gathered in a small buffer and streamed out, with a fence at the end.
// CHECK-LABEL: stages = [{name = "streamed"
// CHECK: func.call @lm_stream_
// CHECK: func.call @lm_fence_
// CHECK-NEXT: func.return
builtin.module attributes {law.version = 1} {
  %sheet = law.space "sheet" [4096, 4096]
  %a = law.field "a" on %sheet : f32
  %b = law.field "b" on %sheet : f32
  law.stage "streamed" over %sheet {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.unique %b
    %north = law.at %sheet[%i, %j] offset [-1, 0] wrap [0, 1]
    %east = law.at %sheet[%i, %j] offset [0, 1] wrap [0, 1]
    %above = law.read %a[%north] : f32
    %beside = law.read %a[%east] : f32
    %sum = arith.addf %above, %beside : f32
    %centre = law.at %sheet[%i, %j]
    law.publish %port at %centre = %sum : f32
  }
}
