// DEFINE: %{opt} = env PYTHONPATH=%S/../../.. python -m examples.reactions.opt
// RUN: %{opt} %s --print-op-generic | %{opt} | %{opt} -p reaction-simplify | filecheck %s --check-prefix SIMPLE
// RUN: %{opt} %s -p reaction-simplify,reaction-to-law | localmath-opt -p law-verify | filecheck %s
// RUN: %{opt} %s -p reaction-to-law,lower-to-cpu -t c | filecheck %s --check-prefix C

reaction.network on [8] {
  %a = reaction.species "a" diffusion 0.25
  %b = reaction.species "b"
  reaction.rule (%a, %a, %b) -> (%b, %b) rate 1.0
  reaction.rule (%b, %a, %a) -> (%b, %b) rate 2.0
  reaction.rule (%a, %b) -> (%b, %a) rate 5.0
  reaction.rule (%b) -> () rate 0.0
}

// SIMPLE:      %b = reaction.species "b"
// SIMPLE-NEXT: reaction.rule (%a, %a, %b) -> (%b, %b) rate 3.0
// SIMPLE-NEXT: }

// CHECK-NOT:  reaction.
// CHECK:      %a = law.field "a" on %grid : f64
// CHECK:      law.repeat times %steps {
// CHECK-NEXT:   law.stage "react" over %grid {
// CHECK:          %[[HERE:\d+]] = law.at %grid
// CHECK-NEXT:     law.at %grid{{.*}} offset [-1] wrap [0]
// CHECK-NEXT:     law.at %grid{{.*}} offset [1] wrap [0]
// CHECK-NEXT:     %[[A:\d+]] = law.read %a
// CHECK-NEXT:     %[[B:\d+]] = law.read %b
// CHECK-NOT:      law.read %b
// CHECK:          %[[RATE:\d+]] = arith.constant 3.0
// CHECK-NEXT:     %[[FIRST:\d+]] = arith.mulf %[[RATE]], %[[A]]
// CHECK-NEXT:     %[[SECOND:\d+]] = arith.mulf %[[FIRST]], %[[A]]
// CHECK-NEXT:     %[[FLUX:\d+]] = arith.mulf %[[SECOND]], %[[B]]
// CHECK:          %[[USED:\d+]] = arith.constant -2.0
// CHECK-NEXT:     arith.mulf %[[USED]], %[[FLUX]]
// CHECK:          law.check {{.*}} "a turns negative: dt is too long"
// CHECK-NEXT:     %[[PORT:\d+]] = law.unique %a
// CHECK-NEXT:     law.publish %[[PORT]] at %[[HERE]]

// C: lm_run(
