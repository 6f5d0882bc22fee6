// RUN: REFUSALS

builtin.module attributes {law.version = 1} {
  // expected-error @+1 {{[syntax] '[' expected}}
  %cells = law.space "cells" 8
}

// -----

builtin.module attributes {law.version = 1} {
  // expected-error @+1 {{[syntax] Operation law.sphere is not registered}}
  %cells = law.sphere "cells" [8]
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{[syntax] Expected one of 'complex128', 'complex64', 'f16', 'f32'}}
  %u = law.field "u" on %cells : bf16
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{[syntax] a record has at least one member, each with a name of its own}}
  %u = law.field "u" on %cells : {"x": f32, "x": f64}
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{[syntax] an element holds 1 to 4096 scalars, on at most 8 axes}}
  %u = law.field "u" on %cells : f32[100, 100]
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{[syntax] an element holds 1 to 4096 scalars}}
  %u = law.field "u" on %cells : f32[0]
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  // expected-error @+1 {{[syntax] an offset is at most}}
  %far = law.affine "far" %cells to %cells offsets [[2000000000000]]
}

// -----

builtin.module attributes {law.version = 1} {
  // expected-error @+1 {{[syntax] %nowhere is not defined}}
  %u = law.field "u" on %nowhere : f32
}

// -----

// expected-error @+1 {{[version] the module has no `law.version`}}
builtin.module {
  %cells = law.space "cells" [8]
}

// -----

// expected-error @+1 {{[version] this version of law text is unknown; expected: 1; actual: 2}}
builtin.module attributes {law.version = 2} {
  %cells = law.space "cells" [8]
}
