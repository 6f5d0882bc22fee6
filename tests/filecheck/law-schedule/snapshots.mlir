// RUN: localmath-opt %s --split-input-file -p law-schedule | filecheck %s

// An item that reads only its own element may overwrite it.
// CHECK-LABEL: law.stage "in_place"
// CHECK-NOT: snapshot
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "in_place" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %own = law.read %u[%here] : f32
    %port = law.unique %u
    law.publish %port at %here = %own : f32
  }
}

// -----

// CHECK-LABEL: law.stage "shift"
// CHECK-SAME: snapshot = ["u"]
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "shift" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %port = law.unique %u
    %east = law.at %cells[%i] offset [1] wrap [0]
    %value = law.read %u[%east] : f32
    law.publish %port at %here = %value : f32
  }
}

// -----

// The keys are the field that is being reduced into.
// CHECK-LABEL: law.stage "feedback"
// CHECK-SAME: snapshot = ["key"]
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %key = law.field "key" on %cells : i64
  law.stage "feedback" over %cells {
  ^bb0(%item: i64, %i: i64):
    %two = arith.constant 2 : i64
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %port = law.reduce %key "canonical" combine {
    ^bb1(%sum: i64, %term: i64):
      %next = arith.addi %sum, %term : i64
      law.yield %next : i64
    }
    %there = law.at %cells[%k]
    law.publish %port at %there = %two : i64
  }
}

// -----

// One port's destination is another's source.
// CHECK-LABEL: law.stage "two_ports"
// CHECK-SAME: snapshot = ["u"]
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %v = law.field "v" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "two_ports" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %own = law.read %u[%here] : f32
    %port = law.reduce %u "canonical" combine {
    ^bb1(%sum: f32, %term: f32):
      %next = arith.addf %sum, %term : f32
      law.yield %next : f32
    }
    %copy = law.unique %v
    %there = law.at %cells[%k]
    law.publish %port at %there = %x : f32
    law.publish %copy at %here = %own : f32
  }
}

// -----

// In a repeat, two buffers take turns and nothing is copied.
// CHECK-LABEL: law.stage "alternating"
// CHECK-NOT: snapshot
// CHECK: law.unique %u {{.*}}alternates = true
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %n = law.parameter "n" : i64
  law.repeat times %n {
    law.stage "alternating" over %cells {
    ^bb0(%item: i64, %i: i64):
      %here = law.at %cells[%i]
      %port = law.unique %u
      %east = law.at %cells[%i] offset [1] wrap [0]
      %value = law.read %u[%east] : f32
      law.publish %port at %here = %value : f32
    }
  }
}

// -----

// That needs every item to write, or the other buffer would hold stale values.
// CHECK-LABEL: law.stage "masked"
// CHECK-SAME: snapshot = ["u"]
// CHECK-NOT: alternates
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %flag = law.field "flag" on %cells : i1
  %n = law.parameter "n" : i64
  law.repeat times %n {
    law.stage "masked" over %cells mask %flag {
    ^bb0(%item: i64, %i: i64):
      %here = law.at %cells[%i]
      %port = law.unique %u
      %east = law.at %cells[%i] offset [1] wrap [0]
      %value = law.read %u[%east] : f32
      law.publish %port at %here = %value : f32
    }
  }
}

// -----

// CHECK-LABEL: law.stage "gated"
// CHECK-SAME: snapshot = ["u"]
// CHECK-NOT: alternates
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %n = law.parameter "n" : i64
  %on = law.parameter "on" : i1
  law.repeat times %n {
    law.stage "gated" over %cells gate %on {
    ^bb0(%item: i64, %i: i64):
      %here = law.at %cells[%i]
      %port = law.unique %u
      %east = law.at %cells[%i] offset [1] wrap [0]
      %value = law.read %u[%east] : f32
      law.publish %port at %here = %value : f32
    }
  }
}

// -----

// Another writer may change the rim, so that is copied at each turn.
// CHECK-LABEL: law.stage "inside"
// CHECK-NOT: snapshot
// CHECK: law.unique {{.*}}alternates = true
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  %n = law.parameter "n" : i64
  law.repeat times %n {
    law.stage "inside" over %cells halo [1] {
    ^bb0(%item: i64, %i: i64):
      %here = law.at %cells[%i]
      %port = law.unique %u
      %east = law.at %cells[%i] offset [1] wrap [0]
      %value = law.read %u[%east] : f32
      law.publish %port at %here = %value : f32
    }
    law.stage "everywhere" over %cells {
    ^bb0(%item: i64, %i: i64):
      %x = arith.constant 1.0 : f32
      %here = law.at %cells[%i]
      %port = law.unique %u
      law.publish %port at %here = %x : f32
    }
  }
}
