// RUN: REFUSALS | filecheck %s

// Two ports share a field, and no scalar.
// CHECK: law.unique %p only [0]
// CHECK: law.unique %p only [1, 2, 3] singly
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %p = law.field "p" on %cells : {"m": f32, "x": f32[3]}
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %site = law.at %cells[%i]
    %m = law.unique %p only [0]
    %each = law.unique %p only [1, 2, 3] singly
    %y = law.scalar %site component 2
    law.publish %m at %site = %x : f32
    law.publish %each at %y = %x : f32
  }
}

// -----

// Two ports share a scalar.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %p = law.field "p" on %cells : {"m": f32, "x": f32[3]}
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %site = law.at %cells[%i]
    %m = law.unique %p only [0, 1]
    // expected-error @+1 {{'p' already has a port in this stage}}
    %rest = law.unique %p only [1, 2]
  }
}

// -----

// The element has four components.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %p = law.field "p" on %cells : {"m": f32, "x": f32[3]}
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %site = law.at %cells[%i]
    // expected-error @+1 {{`only` lists components of the element}}
    %m = law.unique %p only [0, 4]
  }
}

// -----

// Scalars go singly only as a whole member.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %p = law.field "p" on %cells : {"m": f32, "x": f32[3]}
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %site = law.at %cells[%i]
    // expected-error @+1 {{`singly` needs `only` with the components of one member}}
    %m = law.unique %p only [1, 2] singly
  }
}

// -----

// A scalar of another member.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %p = law.field "p" on %cells : {"m": f32, "x": f32[3]}
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %site = law.at %cells[%i]
    %each = law.unique %p only [1, 2, 3] singly
    %y = law.scalar %site component 0
    // expected-error @+1 {{the port does not take this scalar by itself}}
    law.publish %each at %y = %x : f32
  }
}

// -----

// A slot that reaches past the member.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %p = law.field "p" on %cells : {"m": f32, "x": f32[3]}
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %site = law.at %cells[%i]
    %each = law.unique %p only [1, 2, 3] singly
    %k = law.slot %i below 3
    // expected-error @+1 {{the slot can leave the member}}
    %y = law.scalar %site component 2 plus %k
    law.publish %each at %y = %x : f32
  }
}

// -----

// A whole site, where the port takes scalars.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %p = law.field "p" on %cells : {"m": f32, "x": f32[3]}
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %site = law.at %cells[%i]
    %each = law.unique %p only [1, 2, 3] singly
    // expected-error @+1 {{the port takes its scalars singly}}
    law.publish %each at %site = %x : f32
  }
}
