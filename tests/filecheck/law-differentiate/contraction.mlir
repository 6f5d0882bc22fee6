// RUN: localmath-opt %s -p 'law-differentiate{pairs="x=dx","y=dy"},law-verify' | filecheck %s

// Every item reads all of x, so its cotangent is a stage over x that loops over the items.
builtin.module attributes {law.version = 1 : i64} {
  %rows = law.space "rows" [8]
  %columns = law.space "columns" [50]
  %x = law.field "x" on %columns : f64
  %y = law.field "y" on %rows : f64
  law.stage "total" over %rows {
  ^bb0(%item: i64, %i: i64):
    %to_y = law.unique %y
    %begin = arith.constant 0 : i64
    %end = arith.constant 50 : i64
    %zero = arith.constant 0.0 : f64
    %total = law.loop %begin to %end maximum 50 carry %zero : f64 -> f64 {
    ^bb0(%k: i64, %sum: f64):
      %there = law.at %columns[%k]
      %term = law.read %x[%there] : f64
      %more = arith.addf %sum, %term : f64
      law.next carry %more : f64
    }
    %here = law.at %rows[%i]
    law.publish %to_y at %here = %total : f64
  }
}

// CHECK: law.stage "total.adjoint" over %rows
// CHECK-NOT: law.loop
// CHECK: law.stage "total.adjoint.across"
// CHECK: law.loop {{.*}} maximum 8
// CHECK: law.stage "total.adjoint.add"
// CHECK: law.reduce %dx "canonical"
