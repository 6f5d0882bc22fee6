// RUN: localmath-opt %s --split-input-file -p cpu-tails | filecheck %s

// It reads what it has stored.
// CHECK: plan.kernel
// CHECK-NOT: memref.alloca
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %u = plan.buffer "u" <role = "field", dtype = "float32", shape = [8, 44], strides = [176, 4]> : memref<8x44xf32>
  plan.entry "run" {
    plan.kernel "twice" [] to [] {
      affine.for %i = 0 to 8 {
        affine.for %j = 0 to 44 {
          %x = memref.load %u[%i, %j] : memref<8x44xf32>
          %y = arith.addf %x, %x : f32
          memref.store %y, %u[%i, %j] : memref<8x44xf32>
          %z = memref.load %u[%i, %j] : memref<8x44xf32>
        } {plan.independent = true, plan.row = #plan.row<lower = 0, upper = 44, shortest = 44>}
      }
    }
  }
}

// -----

// Too few points are left.
// CHECK: plan.kernel
// CHECK-NOT: memref.alloca
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %u = plan.buffer "u" <role = "field", dtype = "float32", shape = [8, 34], strides = [136, 4]> : memref<8x34xf32>
  plan.entry "run" {
    plan.kernel "twice" [] to [] {
      affine.for %i = 0 to 8 {
        affine.for %j = 0 to 34 {
          %x = memref.load %u[%i, %j] : memref<8x34xf32>
          %y = arith.addf %x, %x : f32
          memref.store %y, %u[%i, %j] : memref<8x34xf32>
        } {plan.independent = true, plan.row = #plan.row<lower = 0, upper = 34, shortest = 34>}
      }
    }
  }
}
