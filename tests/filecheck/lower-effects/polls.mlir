// RUN: localmath-opt %s -p lower-effects | filecheck %s

// A sweep that polls makes a failure known at once. It looks at the status only when its allowance is spent.
// CHECK: arith.constant 4096 : i32
// CHECK: plan.sweep %begin to %end
// CHECK:   scf.while
// CHECK:     arith.constant 3 : i32
// CHECK:     scf.if
// CHECK:       plan.watch %status at %begin
// CHECK:     scf.if
// CHECK:       memref.atomic_rmw
// CHECK:     scf.condition
// CHECK-NOT: memref.atomic_rmw
builtin.module attributes {plan.options = #law.options<>} {
  plan.entry "run" {
    plan.kernel "check" [] to [] {
      %begin = arith.constant 0 : index
      %end = arith.constant 8 : index
      plan.sweep %begin to %end of [8] within [0] to [8] {
      ^bb0(%i: index):
        scf.while () : () -> () {
          %on = plan.poll 3
          plan.notice %on
          scf.condition(%on)
        } do {
          scf.yield
        }
      }
    }
  }
}
