// RUN: localmath-opt %s -p 'law-distribute{rank=1 ranks=2}' | filecheck %s
// RUN: localmath-opt %s -p 'law-distribute{rank=1 ranks=2},law-schedule,law-lower' | filecheck %s --check-prefix=PLAN

// The rank evaluates the three edges that touch its three nodes, and holds the fourth node of those as a ghost.
// CHECK-DAG: law.space "nodes_part" [4] {part = {owned = 3 : i64}}
// CHECK-DAG: law.space "edges_part" [3]
// CHECK: law.fixed "ends_local" %edges_part to %nodes_part degree 2
// CHECK: law.exchange 0 of %u
// CHECK-NEXT: law.stage "pull" over %edges_part attributes {agreement = 0 : i64}
// CHECK: %first = law.lane %ends_local
// CHECK: %from = law.at %nodes[
// CHECK: %[[PLACE:.+]] = law.at %nodes_part
// CHECK: %to = law.at %nodes[
// CHECK: law.read %u[%[[PLACE]]]

// A lane may be absent, so the ranks agree on the checks before any of them writes.
// PLAN: plan.call "receive" 0
// PLAN: plan.kernel "check"
// PLAN: plan.call "agree" 0
// PLAN: plan.kernel "fold"
builtin.module attributes {law.version = 1 : i64} {
  %nodes = law.space "nodes" [6] {owners = [0, 0, 0, 1, 1, 1]}
  %edges = law.space "edges" [5]
  %ends = law.fixed "ends" %edges to %nodes degree 2 {endpoints = [[0, 1], [2, 3], [1, 2], [4, 5], [3, 4]]}
  %u = law.field "u" on %nodes : i64
  law.stage "pull" over %edges {
  ^bb0(%item: i64, %e: i64):
    %sum = law.reduce %u "canonical" combine {
    ^bb0(%total: i64, %x: i64):
      %next = arith.addi %total, %x : i64
      law.yield %next : i64
    }
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %edge = law.at %edges[%e]
    %first = law.lane %ends[%edge, %zero]
    %second = law.lane %ends[%edge, %one]
    %from = law.at %nodes[%first]
    %to = law.at %nodes[%second]
    %value = law.read %u[%from] : i64
    law.publish %sum at %to = %value : i64
  }
}
