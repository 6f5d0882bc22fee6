// RUN: localmath-opt %s --split-input-file -p law-footprint | filecheck %s

// Each proof stands beside the nearest claim that is false.

// A halo.
// CHECK-LABEL: law.stage "halo"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "halo" over %cells halo [1] {
  ^bb0(%item: i64, %i: i64):
    // CHECK: %west = {{.*}} {proved}
    %west = law.at %cells[%i] offset [-1]
    // CHECK: %east = {{.*}} {proved}
    %east = law.at %cells[%i] offset [1]
    // CHECK: %beyond = law.at %cells[%i] offset [2]{{$}}
    %beyond = law.at %cells[%i] offset [2]
    // CHECK: %before = law.at %cells[%i] offset [-2]{{$}}
    %before = law.at %cells[%i] offset [-2]
  }
}

// -----

// A key is checked once. A mark that came with the text counts for nothing.
// CHECK-LABEL: law.stage "keys"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %key = law.field "key" on %cells : i64
  law.stage "keys" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    // CHECK: %first = law.at %cells[%k]{{$}}
    %first = law.at %cells[%k] {proved}
    // CHECK: %again = {{.*}} {proved}
    %again = law.at %cells[%k]
    // CHECK: %smaller = law.at %few[%k]{{$}}
    %smaller = law.at %few[%k]
  }
}

// -----

// What a branch knows stays in that branch.
// CHECK-LABEL: law.stage "branch"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %key = law.field "key" on %cells : i64
  law.stage "branch" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %three = arith.constant 3 : i64
    %small = arith.cmpi ult, %k, %three : i64
    scf.if %small {
      // CHECK: %inside = {{.*}} {proved}
      %inside = law.at %few[%k]
    } else {
      // CHECK: %otherwise = law.at %few[%k]{{$}}
      %otherwise = law.at %few[%k]
    }
    %nearly = arith.cmpi ule, %k, %three : i64
    scf.if %nearly {
      // CHECK: %edge = law.at %few[%k]{{$}}
      %edge = law.at %few[%k]
    }
    %signed = arith.cmpi slt, %k, %three : i64
    scf.if %signed {
      // CHECK: %negative = law.at %few[%k]{{$}}
      %negative = law.at %few[%k]
    }
    // CHECK: %after = law.at %few[%k]{{$}}
    %after = law.at %few[%k]
  }
}

// -----

// Arithmetic.
// CHECK-LABEL: law.stage "arithmetic"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %key = law.field "key" on %cells : i64
  law.stage "arithmetic" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %two = arith.constant 2 : i64
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %three = arith.constant 3 : i64
    %unsigned = arith.remui %k, %three : i64
    // CHECK: %a = {{.*}} {proved}
    %a = law.at %few[%unsigned]
    %signed = arith.remsi %k, %three : i64
    // CHECK: %b = law.at %few[%signed]{{$}}
    %b = law.at %few[%signed]
    %low = arith.maxsi %k, %zero : i64
    %clamped = arith.minsi %low, %two : i64
    // CHECK: %c = {{.*}} {proved}
    %c = law.slot %clamped below 3
    // The sum can wrap around to a negative number.
    %next = arith.addi %low, %two : i64
    %capped = arith.minsi %next, %two : i64
    // CHECK: %d = law.slot %capped below 3{{$}}
    %d = law.slot %capped below 3
    %mirrored = arith.subi %two, %i : i64
    // CHECK: %e = law.at %cells[%mirrored]{{$}}
    %e = law.at %cells[%mirrored]
  }
}

// -----

// A byte below 3 may be negative, which is large once it is read as unsigned.
// CHECK-LABEL: law.stage "widening"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %byte = law.field "byte" on %cells : i8
  law.stage "widening" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %value = law.read %byte[%here] : i8
    %most = arith.constant 2 : i8
    %capped = arith.minsi %value, %most : i8
    %wide = arith.extui %capped : i8 to i64
    // CHECK: %a = law.slot %wide below 256 {proved}
    %a = law.slot %wide below 256
    // CHECK: %b = law.slot %wide below 255{{$}}
    %b = law.slot %wide below 255
  }
}

// -----

// Every lane of a ring is present, but there is no third lane.
// CHECK-LABEL: law.stage "degree"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %sides = law.affine "sides" %cells to %cells offsets [[-1], [1]]
  %ring = law.boundary "ring" %sides wrap [0]
  law.stage "degree" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %two = arith.constant 2 : i64
    %here = law.at %cells[%i]
    %first = law.lane %ring[%here, %zero]
    // CHECK: %a = {{.*}} {proved}
    %a = law.at %cells[%first]
    %third = law.lane %ring[%here, %two]
    // CHECK: %b = law.at %cells[%third]{{$}}
    %b = law.at %cells[%third]
  }
}

// -----

// Loops and checks.
// CHECK-LABEL: law.stage "loops"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  law.stage "loops" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    // CHECK: maximum 7 attributes {proved}
    law.loop %zero to %i maximum 7 {
    ^bb1(%round: i64):
      // CHECK: %following = {{.*}} {proved}
      %following = law.at %cells[%round] offset [1]
      // CHECK: %further = law.at %cells[%round] offset [2]{{$}}
      %further = law.at %cells[%round] offset [2]
      law.next
    }
    // CHECK: maximum 6 {
    law.loop %zero to %i maximum 6 {
    ^bb2(%short: i64):
      law.next
    }
    %natural = arith.cmpi sge, %i, %zero : i64
    // CHECK: "never negative" {proved}
    law.check %natural "assertion" "never negative"
    %positive = arith.cmpi sgt, %i, %zero : i64
    // CHECK: "never zero"{{$}}
    law.check %positive "assertion" "never zero"
  }
}

// -----

// An endpoint is a site once the lane is known to be present.
// CHECK-LABEL: law.stage "lanes"
builtin.module attributes {law.version = 1} {
  %cells = law.space "cells" [8]
  %few = law.space "few" [3]
  %table = law.fixed "table" %cells to %few degree 2
  law.stage "lanes" over %cells {
  ^bb0(%item: i64, %i: i64):
    %zero = arith.constant 0 : i64
    %here = law.at %cells[%i]
    %end = law.lane %table[%here, %zero]
    %present = arith.cmpi sge, %end, %zero : i64
    scf.if %present {
      // CHECK: %corner = {{.*}} {proved}
      %corner = law.at %few[%end]
    }
    // CHECK: %required = law.at %few[%end]{{$}}
    %required = law.at %few[%end]
  }
}

// -----

// Records are live inside a group's range, and may not be elsewhere.
// CHECK-LABEL: law.stage "records"
builtin.module attributes {law.version = 1} {
  %few = law.space "few" [3]
  %list = law.collection "list" capacity 8 : f32
  %grouped = law.collection "grouped" capacity 8 groups %few : f32
  law.stage "records" over %few {
  ^bb0(%item: i64, %i: i64):
    %bin = law.at %few[%i]
    %begin, %end = law.group %grouped[%bin]
    law.loop %begin to %end maximum 8 {
    ^bb1(%record: i64):
      // CHECK: %member = {{.*}} {proved}
      %member = law.at %grouped[%record]
      // CHECK: %other = law.at %list[%record]{{$}}
      %other = law.at %list[%record]
      law.next
    }
    // CHECK: %any = law.at %grouped[%i]{{$}}
    %any = law.at %grouped[%i]
  }
}
