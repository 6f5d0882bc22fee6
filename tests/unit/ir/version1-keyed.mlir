builtin.module attributes {law.version = 1 : i64} {
  %S = law.space "S" [4]
  %c = law.collection "c" capacity 9 keyed : {"key": i32[2], "value": f32}
  %x = law.field "x" on %S : i32
  law.stage "dep" over %S {
  ^bb0(%item: i64, %i: i64):
    %0 = law.keyed %c keep start {
      %1 = arith.constant 0.000000e+00 : f32
      law.yield %1 : f32
    } combine {
    ^bb0(%2: f32, %3: f32):
      %4 = arith.addf %2, %3 : f32
      law.yield %4 : f32
    } drop {
      %5 = arith.constant 0.000000e+00 : f32
      law.yield %5 : f32
    }
    %6 = arith.constant 0 : i32
    %7 = arith.constant 1 : i32
    %8 = arith.constant 0 : i64
    %9 = arith.constant 1.000000e+00 : f32
    %10 = law.find %c[%6, %7] : i32, i32
    %11 = arith.cmpi sge, %10, %8 : i64
    %12 = scf.if %11 -> (f32) {
      %13 = law.at %c[%10]
      %14 = law.read %c[%13] component 2 : f32
      scf.yield %14 : f32
    } else {
      scf.yield %9 : f32
    }
    %15 = law.at %S[%i]
    %16 = law.read %x[%15] : i32
    law.publish %0 = %16, %7, %12 : i32, i32, f32
  }
}
