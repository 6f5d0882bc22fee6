// RUN: REFUSALS

builtin.module attributes {law.version = 1} {
  // CHECK: [syntax] '[' expected
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %cells = law.space "cells" 8
}

// -----

builtin.module attributes {law.version = 1} {
  // CHECK: [syntax] Operation law.sphere is not registered
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %cells = law.sphere "cells" [8]
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // CHECK: [syntax] Expected one of 'f32', 'f64'
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %u = law.field "u" on %cells : f16
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // CHECK: [syntax] a record has at least one member, each with a name of its own
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %u = law.field "u" on %cells : {"x": f32, "x": f64}
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // CHECK: [syntax] an element holds 1 to 4096 scalars, on at most 8 axes
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %u = law.field "u" on %cells : f32[100, 100]
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // CHECK: [syntax] an element holds 1 to 4096 scalars
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %u = law.field "u" on %cells : f32[0]
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // CHECK: [syntax] an offset is at most
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %far = law.affine "far" %cells to %cells offsets [[2000000000000]]
}

// -----

builtin.module attributes {law.version = 1} {
  // CHECK: [syntax] %nowhere is not defined
  // CHECK-NEXT: :[[# @LINE + 1]]:
  %u = law.field "u" on %nowhere : f32
}

// -----

// CHECK: [version] the module has no `law.version`
builtin.module {
  %cells = law.space "cells" [8]
}

// -----

// CHECK: [version] this version of law text is unknown
// CHECK: expected: 1
// CHECK-NEXT: actual: 2
builtin.module attributes {law.version = 2} {
  %cells = law.space "cells" [8]
}
