// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p plan-to-loops

// expected-error @+1 {{[invalid_ir] a plan has a `plan.manifest`, whose target is "cpu" or "cuda"}}
builtin.module {
  plan.entry "run" {}
}

// -----

// expected-error @+1 {{[invalid_ir] a plan has one entry "setup" and one entry "run"}}
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  plan.entry "run" {}
}

// -----

// expected-error @+1 {{[invalid_ir] a plan has one status buffer}}
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  plan.entry "setup" {}
  plan.entry "run" {}
}

// -----

builtin.module {
  // expected-error @+1 {{[invalid_ir] plan.entry: an entry is "setup" or "run"}}
  plan.entry "main" {}
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  // expected-error @+1 {{[invalid_ir] plan.guard may not stand at the top of a plan}}
  plan.guard 0 {}
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
  }
  // expected-error @+1 {{#plan.buffer: give a stride for each axis of `shape`}}
  %u = plan.buffer "u" <role = "field", dtype = "float32", shape = [8], strides = []> : memref<8xf32>
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] arith.constant is not a step of a plan}}
    %zero = arith.constant 0 : index
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.guard: there is no such status word}}
    plan.guard 8 {}
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.kernel: the two corners differ in rank}}
    plan.kernel "k" [0] to [] {}
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.kernel: the body takes one index per axis}}
    plan.kernel "k" [0] to [8] {}
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.kernel: the body takes indices}}
    plan.kernel "k" [0] to [8] {
    ^bb0(%i: i64):
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [0] to [8] {
    ^bb0(%i: index):
      // expected-error @+1 {{[invalid_ir] plan.sweep: the box and the space differ in rank}}
      plan.sweep %i to %i of [4] within [] to [] {}
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [] to [] {
      // expected-error @+1 {{[invalid_ir] plan.guard may not stand in a kernel}}
      plan.guard 0 {}
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [] to [] {
      // expected-error @+1 {{[invalid_ir] arith.addi uses a value that is not defined before it}}
      %sum = arith.addi %later, %later : index
      %later = arith.constant 1 : index
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  %fixed = plan.table [1, 2] : memref<2xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.scan: it works on buffers}}
    plan.scan %fixed count 6 using %status : memref<2xi64>, memref<8xi64>
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  %u = plan.buffer "u" <role = "field", dtype = "float32", shape = [64, 64], strides = [256, 4]> : memref<64x64xf32>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.scan: its data and its spare hold i64}}
    plan.scan %u count 6 using %status : memref<64x64xf32>, memref<8xi64>
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [0] to [256] {
    ^bb0(%i: index):
      // expected-error @+1 {{[invalid_ir] plan.exchange: it takes a scalar}}
      plan.exchange %status by %i : memref<8xi64>
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cuda"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [0] to [256] {
    ^bb0(%i: index):
      // expected-error @+1 {{[invalid_ir] plan.collective: these are not the types of its kind}}
      %lanes = plan.collective "ballot"(%i) : (index) -> i32
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cuda"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [0] to [256] {
    ^bb0(%i: index):
      %line = memref.alloca() : memref<4xi64>
      // expected-error @+1 {{[invalid_ir] plan.wide: the line has 2, 4, 8 or 16 bytes}}
      plan.wide "load" %line at %status[%i] : memref<4xi64>, memref<8xi64>
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [0] to [1] {
    ^bb0(%i: index):
      // expected-error @+1 {{[invalid_ir] plan.compress: flags are i32, and the source and the target are alike}}
      %end = plan.compress %i of %status where %status to %status[%i] : memref<8xi64>, memref<8xi64>, memref<8xi64>
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.sort: a sort looks at 1 to 64 bits}}
    plan.sort %status, %status count 6 bits 0 using %status, %status, %status : memref<8xi64>, memref<8xi64>, memref<8xi64>, memref<8xi64>, memref<8xi64>
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    // expected-error @+1 {{[invalid_ir] plan.sort: keys are i32 or i64 and values i32}}
    plan.sort %status, %status count 6 bits 8 using %status, %status, %status : memref<8xi64>, memref<8xi64>, memref<8xi64>, memref<8xi64>, memref<8xi64>
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [0] to [1] {
    ^bb0(%i: index):
      %window = memref.alloca() : memref<48xi64>
      %line = memref.alloca() : memref<16xi64>
      // expected-error @+1 {{[invalid_ir] plan.slide: a distance lies within 16 of zero}}
      plan.slide %window at %status[%i] by [16] into %line : memref<16xi64> using memref<48xi64>, memref<8xi64>
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.kernel "k" [0] to [1] {
    ^bb0(%i: index):
      %window = memref.alloca() : memref<48xi64>
      %line = memref.alloca() : memref<16xi64>
      // expected-error @+1 {{[invalid_ir] plan.slide: the window holds 48 elements}}
      plan.slide %window at %status[%i] by [0, 1] into %line : memref<16xi64> using memref<48xi64>, memref<8xi64>
    }
  }
}
