// RUN: localmath-opt %s -p 'law-schedule{grain=1}' | filecheck %s
// RUN: localmath-opt %s -p 'law-schedule{grain=1},law-bufferize,lower-publications' | filecheck %s --check-prefix=PLAN
// RUN: localmath-opt %s -p 'law-schedule{target=cuda grain=1},law-bufferize,lower-publications' | filecheck %s --check-prefix=GPU

// GPU: plan.kernel "front" [0] to [32]
// GPU:   plan.collective "sync_warp"
// GPU: plan.sort
// GPU: plan.kernel "events"
// GPU:   plan.peek
// GPU-COUNT-2: plan.fence
// CHECK: law.stage "down" {{.*}} lines = [1]>
// CHECK: law.stage "slanted" {{.*}} front = [2, 1]>
// CHECK: law.stage "around"
// CHECK-NOT: {{lines =|front =}}
// PLAN-NOT: plan.sort
// PLAN: plan.map "lines"
// PLAN-NOT: plan.sort
// PLAN: plan.kernel "bands"
// PLAN-NOT: plan.sort
// PLAN: plan.kernel "walk"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [32, 32]
  %u = law.field "u" on %cells : f32
  law.stage "down" over %cells within [1, 32, 0, 31] ordered {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.state %u from %u
    %there = law.at %cells[%i, %j] offset [-1, 0]
    %value = law.read %u[%there] : f32
    %here = law.at %cells[%i, %j]
    law.publish %port at %here = %value : f32
  }
  law.stage "slanted" over %cells within [1, 32, 0, 31] ordered {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.state %u from %u
    %there = law.at %cells[%i, %j] offset [-1, 1]
    %value = law.read %u[%there] : f32
    %here = law.at %cells[%i, %j]
    law.publish %port at %here = %value : f32
  }
  law.stage "around" over %cells within [1, 32, 0, 31] ordered {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.state %u from %u
    %there = law.at %cells[%i, %j] offset [-1, 2] wrap [1]
    %value = law.read %u[%there] : f32
    %here = law.at %cells[%i, %j]
    law.publish %port at %here = %value : f32
  }
}
