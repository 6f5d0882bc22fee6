// law-lower checks a schedule first.
// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p law-lower

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %cells = law.space "cells" [64]
  %sum = law.field "sum" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "add" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{`scatter` cannot write 'sum' unless the port's law is unique}}
    %port = law.reduce %sum "canonical" combine {
    ^bb1(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      law.yield %c : f32
    } {schedule = #law.port_schedule<strategy = "scatter">}
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %bin = law.at %cells[%k]
    %one = arith.constant 1.0 : f32
    law.publish %port at %bin = %one : f32
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %cells = law.space "cells" [64]
  %sum = law.field "sum" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "add" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{unless the writes may combine in any order; expected: logged, serial, sift, sift-copies, owner, route-items}}
    %port = law.reduce %sum "canonical" combine {
    ^bb1(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      law.yield %c : f32
    } {schedule = #law.port_schedule<strategy = "private">}
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %bin = law.at %cells[%k]
    %one = arith.constant 1.0 : f32
    law.publish %port at %bin = %one : f32
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<target = "cuda">} {
  %cells = law.space "cells" [64]
  %sum = law.field "sum" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "add" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{unless the target is cpu; expected: sorted}}
    %port = law.reduce %sum "canonical" combine {
    ^bb1(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      law.yield %c : f32
    } {schedule = #law.port_schedule<strategy = "sift">}
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %bin = law.at %cells[%k]
    %one = arith.constant 1.0 : f32
    law.publish %port at %bin = %one : f32
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %cells = law.space "cells" [64]
  %sum = law.field "sum" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "add" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{cannot have `checks` unless the strategy is private or winners or sift-copies}}
    %port = law.reduce %sum "canonical" combine {
    ^bb1(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      law.yield %c : f32
    } {schedule = #law.port_schedule<strategy = "serial", checks = true>}
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %bin = law.at %cells[%k]
    %one = arith.constant 1.0 : f32
    law.publish %port at %bin = %one : f32
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %cells = law.space "cells" [64]
  %sum = law.field "sum" on %cells : f32
  %key = law.field "key" on %cells : i64
  law.stage "add" over %cells {
  ^bb0(%item: i64, %i: i64):
    // expected-error @+1 {{`schedule` is not a #law.port_schedule}}
    %port = law.reduce %sum "canonical" combine {
    ^bb1(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      law.yield %c : f32
    } {schedule = {strategy = "sift"}}
    %here = law.at %cells[%i]
    %k = law.read %key[%here] : i64
    %bin = law.at %cells[%k]
    %one = arith.constant 1.0 : f32
    law.publish %port at %bin = %one : f32
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %ring = law.space "ring" [64]
  %u = law.field "u" on %ring : f32
  law.repeat rounds 9 attributes {schedule = #law.repeat_schedule<>} {
    // expected-error @+1 {{`workers` is out of range; expected: 1..2}}
    law.stage "rotate" over %ring attributes {schedule = #law.stage_schedule<workers = 3>} {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %u
      %east = law.at %ring[%i] offset [1] wrap [0]
      %x = law.read %u[%east] : f32
      %here = law.at %ring[%i]
      law.publish %port at %here = %x : f32
    }
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %ring = law.space "ring" [64]
  %u = law.field "u" on %ring : f32
  // expected-error @+1 {{this `tile` does not fit the space; expected: at most [64]}}
  law.repeat rounds 9 attributes {schedule = #law.repeat_schedule<tile = [-16]>} {
    law.stage "rotate" over %ring {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %u
      %east = law.at %ring[%i] offset [1] wrap [0]
      %x = law.read %u[%east] : f32
      %here = law.at %ring[%i]
      law.publish %port at %here = %x : f32
    }
  }
}

// -----

// Neither a proof nor a footprint in the text is believed.
builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %ring = law.space "ring" [64]
  %u = law.field "u" on %ring : f32
  // expected-error @+1 {{this cannot be tiled unless each step is a stage that cannot fail}}
  law.repeat rounds 9 attributes {schedule = #law.repeat_schedule<tile = [16]>} {
    law.stage "rotate" over %ring attributes {footprint = #law.footprint<reads = [], writes = [], relations = [], parameters = [], fails = []>} {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %u
      %east = law.at %ring[%i] offset [1] {proved}
      %x = law.read %u[%east] : f32
      %here = law.at %ring[%i]
      law.publish %port at %here = %x : f32
    }
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %ring = law.space "ring" [64]
  %u = law.field "u" on %ring : f32
  law.repeat rounds 9 attributes {schedule = #law.repeat_schedule<>} {
    // expected-error @+1 {{`tile` and `tiled_stages` do not describe a run of stages}}
    law.stage "rotate" over %ring attributes {schedule = #law.stage_schedule<tiled_stages = 2, tile = [16]>} {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %u
      %east = law.at %ring[%i] offset [1] wrap [0]
      %x = law.read %u[%east] : f32
      %here = law.at %ring[%i]
      law.publish %port at %here = %x : f32
    }
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %ring = law.space "ring" [64]
  %u = law.field "u" on %ring : f32
  law.repeat rounds 9 attributes {schedule = #law.repeat_schedule<>} {
    law.stage "rotate" over %ring {
    ^bb0(%item: i64, %i: i64):
      // expected-error @+1 {{cannot have `alternates` unless the strategy is direct}}
      %port = law.unique %u {schedule = #law.port_schedule<strategy = "scatter", alternates = true>}
      %east = law.at %ring[%i] offset [1] wrap [0]
      %x = law.read %u[%east] : f32
      %here = law.at %ring[%i]
      law.publish %port at %here = %x : f32
    }
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %ring = law.space "ring" [64]
  %u = law.field "u" on %ring : f32
  law.repeat rounds 9 attributes {schedule = #law.repeat_schedule<>} {
    // expected-error @+1 {{the pin of `workers` cannot be kept; expected: 2; actual: 1}}
    law.stage "rotate" over %ring attributes {pin = #law.pin<workers = 2>} {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %u
      %east = law.at %ring[%i] offset [1] wrap [0]
      %x = law.read %u[%east] : f32
      %here = law.at %ring[%i]
      law.publish %port at %here = %x : f32
    }
  }
}

// -----

builtin.module attributes {law.version = 1, plan.options = #law.options<threads = 2>} {
  %cells = law.space "cells" [64]
  // expected-error @+1 {{'v' is borrowed, so its array decides its layout}}
  %v = law.field "v" on %cells : f32[3] {layout = #law.layout<kind = "planes">}
  law.stage "visit" over %cells {
  ^bb0(%item: i64, %i: i64):
    %here = law.at %cells[%i]
    %x = law.read %v[%here] : f32
  }
}
