// RUN: localmath-opt %s -p lower-effects | filecheck %s

// A counted loop has a version without polls, for when it is brief. A thread may give up at a failure.
// CHECK-LABEL: plan.kernel "by_one"
// CHECK:      arith.cmpi ule
// CHECK-NEXT: scf.if
// CHECK-NEXT:   scf.while
// CHECK-NOT:      plan.watch
// CHECK:          scf.yield
// CHECK:        plan.watch
// CHECK:        memref.atomic_rmw{{.*}}plan.gives_up
// CHECK:      } else {
// CHECK-NEXT:   scf.while
// CHECK:          plan.watch
// CHECK:          memref.atomic_rmw{{.*}}plan.gives_up

// This one's counter does not tell how long it is.
// CHECK-LABEL: plan.kernel "by_any"
// CHECK-NOT: arith.cmpi ule
// CHECK:     scf.while
// CHECK-NOT: scf.while
builtin.module attributes {plan.options = #law.options<>} {
  %ends = plan.memory "ends" <dtypes = ["int64"], role = "field"> : memref<1xi64>
  plan.entry "run" {
    plan.kernel "by_one" [0] to [1] {
    ^bb0(%i: index):
      %one = arith.constant 1 : index
      %true = arith.constant true
      %end = memref.load %ends[%i] : memref<1xi64>
      %last = arith.index_cast %end : i64 to index
      %final:2 = scf.while (%k = %i, %proceeds = %true) : (index, i1) -> (index, i1) {
        %within = arith.cmpi slt, %k, %last : index
        %both = arith.andi %proceeds, %within : i1
        scf.condition(%both) %k, %proceeds : index, i1
      } do {
      ^bb1(%k: index, %proceeds: i1):
        %next = arith.addi %k, %one : index
        %on = plan.poll 1
        plan.notice %on
        scf.yield %next, %on : index, i1
      }
    }
    plan.kernel "by_any" [0] to [1] {
    ^bb0(%i: index):
      %true = arith.constant true
      %end = memref.load %ends[%i] : memref<1xi64>
      %last = arith.index_cast %end : i64 to index
      %final:2 = scf.while (%k = %i, %proceeds = %true) : (index, i1) -> (index, i1) {
        %within = arith.cmpi slt, %k, %last : index
        %both = arith.andi %proceeds, %within : i1
        scf.condition(%both) %k, %proceeds : index, i1
      } do {
      ^bb1(%k: index, %proceeds: i1):
        %next = arith.addi %k, %i : index
        %on = plan.poll 1
        plan.notice %on
        scf.yield %next, %on : index, i1
      }
    }
  }
}
