// RUN: localmath-opt %s --split-input-file --verify-diagnostics -p plan-outline

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "run" {
    // expected-error @+1 {{[pass_order] plan-outline takes this plan.kernel only after cpu-nest}}
    plan.kernel "k" [0] to [8] {
    ^bb0(%i: index):
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cuda"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "run" {
    // expected-error @+1 {{[pass_order] plan-outline takes this plan.kernel only after gpu-grid}}
    plan.kernel "k" [0] to [8] {
    ^bb0(%i: index):
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cuda"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "run" {
    // expected-error @+1 {{[pass_order] plan-outline takes this plan.guard only after gpu-guards}}
    plan.guard 0 {}
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "run" {
    plan.kernel "k" [] to [] {
      %all = arith.constant 32 : i32
      // expected-error @+1 {{[pass_order] plan-outline takes this arith.shli only after expand-arith}}
      %shifted = arith.shli %all, %all : i32
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  // expected-error @+1 {{[pass_order] plan-outline takes this plan.buffer only after expand-unaligned}}
  %u = plan.buffer "u" <role = "field", dtype = "float32", shape = [8], strides = [5]> : memref<8xf32, strided<[5]>, 1>
  plan.entry "run" {
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cuda"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "run" {
    plan.kernel "k" [0, 0] to [1, 1] attributes {plan.on_grid = true} {
    ^bb0(%block: index, %thread: index):
      // expected-error @+1 {{[invalid_ir] plan.slides is not for a GPU}}
      %slides = plan.slides
    }
  }
}

// -----

builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  plan.entry "run" {
    plan.kernel "k" [] to [] {
      // expected-error @+1 {{[pass_order] plan-outline takes this plan.size only after expand-sizes}}
      %n = plan.size "n"
    }
  }
}
