// RUN: REFUSALS

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.at: an operand is not a space or a collection}}
    %site = law.at %u[%i]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.at: give one coordinate per axis, or a flat one}}
    %site = law.at %cells[%i, %i]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.at: give one offset per coordinate}}
    %site = law.at %cells[%i] offset [1, 1]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.at: an offset is too far}}
    %site = law.at %cells[%i] offset [2000000000000]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %grid = law.space "grid" [4, 6]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.at: a wrapped axis does not exist}}
    %site = law.at %grid[%i] wrap [1]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %list = law.collection "list" capacity 8 : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.at: a collection does not wrap}}
    %site = law.at %list[%i] wrap [0]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.slot: the extent is at least 1}}
    %slot = law.slot %i below 0
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %bins = law.field "bins" on %few : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_ir] law.read: the site is on another space}}
    %value = law.read %bins[%here] : f32
  }
}

// -----

// A site in a space of the same size would not have been checked against the count.
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %list = law.collection "list" capacity 8 : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_ir] law.read: the site is not in this collection}}
    %value = law.read %list[%here] : f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.read: an operand is not a site}}
    %value = law.read %u[%cells] : f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %vec = law.field "vec" on %cells : f32[3]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_ir] law.read: there is no such component}}
    %value = law.read %vec[%here] component 3 : f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_ir] law.read: the type is not the field's}}
    %value = law.read %u[%here] : f64
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %vec = law.field "vec" on %cells : f32[3]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %slot = law.slot %i below 3
    // expected-error @+1 {{[invalid_ir] law.read: the slot can leave the member}}
    %value = law.read %vec[%here] component 1 plus %slot : f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %dt = law.parameter "dt" : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.value: the type is not the parameter's}}
    %value = law.value %dt : f64
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %table = law.fixed "table" %cells to %few degree 2
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %site = law.at %few[%i]
    // expected-error @+1 {{[invalid_ir] law.lane: the site is on another space}}
    %end = law.lane %table[%site, %zero]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_ir] law.lanes: an operand is not a relation}}
    %count = law.lanes %u[%here]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %u = law.field "u" on %cells : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.count: an operand is not a collection}}
    %count = law.count %u
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %list = law.collection "list" capacity 8 : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_ir] law.group: the collection has no groups}}
    %begin, %end = law.group %list[%here]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %grouped = law.collection "grouped" capacity 8 groups %few : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    // expected-error @+1 {{[invalid_ir] law.group: the site is on another space}}
    %begin, %end = law.group %grouped[%here]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %list = law.collection "list" capacity 8 : f32
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    // expected-error @+1 {{[invalid_ir] law.position: the collection keeps no provenance}}
    %position = law.position %list[%i, %zero]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.array: an array holds at least one scalar}}
    %array = law.array 0 of f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{[invalid_ir] law.array: give one value of the array's type per position}}
    %array = law.array 2 of i64 values [1]
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %slot = law.slot %i below 3
    %array = law.array 2 of f32
    // expected-error @+1 {{[invalid_ir] law.get: the slot can leave the array}}
    %value = law.get %array[%slot] : f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %x = arith.constant 1.0 : f32
    %slot = law.slot %i below 3
    %array = law.array 3 of f64
    // expected-error @+1 {{[invalid_ir] law.put: the type is not the array's}}
    law.put %array[%slot] = %x : f32
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %slot = law.slot %i below 3
    %array = law.array 3 of i64 values [1, 2, 3]
    // expected-error @+1 {{[invalid_ir] law.put: a table is constant}}
    law.put %array[%slot] = %i : i64
  }
}

// -----

builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "s" over %cells {
  ^bb0(%item: i64, %i: i64):
    %first = law.array 3000000 of f32
    // expected-error @+1 {{[limit] a stage's own arrays hold at most 4194304 scalars}}
    %second = law.array 3000000 of f32
  }
}
