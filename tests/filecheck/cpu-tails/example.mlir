// RUN: localmath-opt %s -p 'cpu-tails' | filecheck %s

// CHECK: [[LAST:%.*]] = memref.alloca() : memref<16xf32>
// CHECK: arith.constant 28 : index
// CHECK: memref.store {{.*}}, [[LAST]][
// CHECK: affine.for %{{.*}} = 0 to 32 {
// CHECK: memref.store {{.*}}, %u[
// CHECK: memref.load [[LAST]][
// CHECK: memref.store {{.*}}, %u[
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %u = plan.buffer "u" <role = "field", dtype = "float32", shape = [8, 44], strides = [176, 4]> : memref<8x44xf32>
  plan.entry "run" {
    plan.kernel "twice" [] to [] {
      affine.for %i = 0 to 8 {
        affine.for %j = 0 to 44 {
          %x = memref.load %u[%i, %j] : memref<8x44xf32>
          %y = arith.addf %x, %x : f32
          memref.store %y, %u[%i, %j] : memref<8x44xf32>
        } {plan.independent = true, plan.row = #plan.row<lower = 0, upper = 44, shortest = 44>}
      }
    }
  }
}
