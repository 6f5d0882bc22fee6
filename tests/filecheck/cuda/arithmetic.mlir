// REQUIRES: nvrtc
// RUN: localmath-opt %s -p lower-to-cuda -t ptx | filecheck %s --check-prefix=EXACT
// RUN: localmath-opt %s -p 'lower-to-cuda{fastmath=true}' -t ptx | filecheck %s --check-prefix=FAST
// RUN: localmath-opt %s -p lower-to-cuda -t ptx | filecheck %s --check-prefix=ABSENT

// An instruction with a rounding mode is one that the driver's assembler may not contract either.
// EXACT:      .entry
// EXACT:      mul.rn.f32
// EXACT:      add.rn.f32
// EXACT:      div.rn.f32
// EXACT:      sqrt.rn.f32
// EXACT:      .file {{[0-9]+}} "{{.*}}model.py"

// ABSENT-NOT: {{(fma|mad)(\.[a-z]+)*\.f(32|64)}}
// ABSENT-NOT: .ftz
// ABSENT-NOT: .approx

// FAST:       fma.rn.f32
// FAST:       div.rn.f32

builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [1000]
  %a = law.parameter "a" : f32
  %x = law.field "x" on %items : f32
  %y = law.field "y" on %items : f32
  law.stage "update" over %items {
  ^bb0(%item: i64, %i: i64):
    %port = law.unique %y
    %here = law.at %items[%i]
    %scale = law.value %a : f32
    %left = law.read %x[%here] : f32
    %right = law.read %y[%here] : f32
    %product = arith.mulf %scale, %left : f32
    %sum = arith.addf %product, %right : f32
    %quotient = arith.divf %sum, %left : f32
    %root = math.sqrt %quotient : f32
    law.publish %port at %here = %root : f32
  } loc("model.py":6:1)
}
