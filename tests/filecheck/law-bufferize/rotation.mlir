// RUN: localmath-opt %s --split-input-file -p 'law-verify,law-schedule{grain=1},law-bufferize' | filecheck %s

// A swap is two rounds written out, and one exchange if the repeat ends between them.
// CHECK: plan.repeat
// CHECK: plan.port {{.*}} into %new
// CHECK-NOT: plan.map "pass"
// CHECK: plan.port {{.*}} into %now
// CHECK-NOT: plan.map "pass"
// CHECK: plan.map "home"
builtin.module attributes {law.version = 1 : i64} {
  %line = law.space "line" [64]
  %now = law.field "now" on %line : f32
  %new = law.field "new" on %line : f32
  law.repeat rounds 9 {
    law.stage "step" over %line halo [1] {
    ^bb0(%item: i64, %i: i64):
      %to = law.unique %new
      %at = law.at %line[%i]
      %left = law.at %line[%i] offset [-1]
      %x = law.read %now[%left] : f32
      law.publish %to at %at = %x : f32
    }
    law.stage "pass" over %line {
    ^bb0(%item: i64, %i: i64):
      %to_now = law.unique %now
      %to_new = law.unique %new
      %at = law.at %line[%i]
      %new_i = law.read %new[%at] : f32
      %now_i = law.read %now[%at] : f32
      law.publish %to_now at %at = %new_i : f32
      law.publish %to_new at %at = %now_i : f32
    }
  }
}

// -----

// A copy back: `new` is owed its ends in each round, and all of itself at the end.
// CHECK: plan.map "rim" [0] to [1]
// CHECK-NOT: plan.map "pass"
// CHECK: plan.map "owed" [0] to [64]
builtin.module attributes {law.version = 1 : i64} {
  %line = law.space "line" [64]
  %now = law.field "now" on %line : f32
  %new = law.field "new" on %line : f32
  law.repeat rounds 9 {
    law.stage "step" over %line halo [1] {
    ^bb0(%item: i64, %i: i64):
      %to = law.unique %new
      %at = law.at %line[%i]
      %left = law.at %line[%i] offset [-1]
      %x = law.read %now[%left] : f32
      law.publish %to at %at = %x : f32
    }
    law.stage "pass" over %line {
    ^bb0(%item: i64, %i: i64):
      %to_now = law.unique %now
      %at = law.at %line[%i]
      %new_i = law.read %new[%at] : f32
      law.publish %to_now at %at = %new_i : f32
    }
  }
}

// -----

// The next round reads `new`, so the copy stays.
// CHECK: plan.map "pass"
builtin.module attributes {law.version = 1 : i64} {
  %line = law.space "line" [64]
  %now = law.field "now" on %line : f32
  %new = law.field "new" on %line : f32
  law.repeat rounds 9 {
    law.stage "step" over %line halo [1] {
    ^bb0(%item: i64, %i: i64):
      %to = law.unique %new
      %at = law.at %line[%i]
      %left = law.at %line[%i] offset [-1]
      %x = law.read %new[%left] : f32
      law.publish %to at %at = %x : f32
    }
    law.stage "pass" over %line {
    ^bb0(%item: i64, %i: i64):
      %to_now = law.unique %now
      %at = law.at %line[%i]
      %new_i = law.read %new[%at] : f32
      law.publish %to_now at %at = %new_i : f32
    }
  }
}
