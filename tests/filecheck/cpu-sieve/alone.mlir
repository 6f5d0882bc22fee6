// RUN: localmath-opt %s --split-input-file -p cpu-sieve | filecheck %s

// The test needs the round before.
// CHECK: plan.kernel
// CHECK-NOT: plan.compress
builtin.module attributes {plan.options = #law.options<>} {
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<1000xf32>
  %force = plan.memory "force" <dtypes = ["float32"], role = "field"> : memref<1xf32>
  plan.entry "run" {
    plan.kernel "pairs" [] to [] {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %count = arith.constant 1000 : index
      %one = arith.constant 1.0 : f32
      %total = scf.for %k = %c0 to %count step %c1 iter_args(%sum = %one) -> (f32) {
        %d = memref.load %x[%k] : memref<1000xf32>
        %square = arith.mulf %d, %d : f32
        %is_near = arith.cmpf olt, %square, %sum : f32
        %next = scf.if %is_near -> (f32) {
          %r = math.sqrt %square : f32
          %overlap = arith.subf %one, %r : f32
          %size = arith.divf %overlap, %r : f32
          %push = arith.mulf %size, %d : f32
          %half = arith.mulf %push, %r : f32
          %more = arith.addf %sum, %half : f32
          scf.yield %more : f32
        } else {
          scf.yield %sum : f32
        }
        scf.yield %next : f32
      }
      memref.store %total, %force[%c0] : memref<1xf32>
    }
  }
}

// -----

// A round changes what a later one tests.
// CHECK: plan.kernel
// CHECK-NOT: plan.compress
builtin.module attributes {plan.options = #law.options<>} {
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<1000xf32>
  %force = plan.memory "force" <dtypes = ["float32"], role = "field"> : memref<1xf32>
  plan.entry "run" {
    plan.kernel "pairs" [] to [] {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %count = arith.constant 1000 : index
      %one = arith.constant 1.0 : f32
      %total = scf.for %k = %c0 to %count step %c1 iter_args(%sum = %one) -> (f32) {
        %d = memref.load %x[%k] : memref<1000xf32>
        %square = arith.mulf %d, %d : f32
        %is_near = arith.cmpf olt, %square, %one : f32
        %next = scf.if %is_near -> (f32) {
          %r = math.sqrt %square : f32
          %overlap = arith.subf %one, %r : f32
          %size = arith.divf %overlap, %r : f32
          %push = arith.mulf %size, %d : f32
          %half = arith.mulf %push, %r : f32
          %more = arith.addf %sum, %half : f32
          memref.store %r, %x[%c1] : memref<1000xf32>
          scf.yield %more : f32
        } else {
          scf.yield %sum : f32
        }
        scf.yield %next : f32
      }
      memref.store %total, %force[%c0] : memref<1xf32>
    }
  }
}

// -----

// A round that fails the test still counts.
// CHECK: plan.kernel
// CHECK-NOT: plan.compress
builtin.module attributes {plan.options = #law.options<>} {
  %x = plan.memory "x" <dtypes = ["float32"], role = "field"> : memref<1000xf32>
  %force = plan.memory "force" <dtypes = ["float32"], role = "field"> : memref<1xf32>
  plan.entry "run" {
    plan.kernel "pairs" [] to [] {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %count = arith.constant 1000 : index
      %one = arith.constant 1.0 : f32
      %total = scf.for %k = %c0 to %count step %c1 iter_args(%sum = %one) -> (f32) {
        %d = memref.load %x[%k] : memref<1000xf32>
        %square = arith.mulf %d, %d : f32
        %is_near = arith.cmpf olt, %square, %one : f32
        %next = scf.if %is_near -> (f32) {
          %r = math.sqrt %square : f32
          %overlap = arith.subf %one, %r : f32
          %size = arith.divf %overlap, %r : f32
          %push = arith.mulf %size, %d : f32
          %half = arith.mulf %push, %r : f32
          %more = arith.addf %sum, %half : f32
          scf.yield %more : f32
        } else {
          scf.yield %d : f32
        }
        scf.yield %next : f32
      }
      memref.store %total, %force[%c0] : memref<1xf32>
    }
  }
}
