// RUN: ROUNDTRIP
// RUN: xdsl-opt %s | filecheck %s

builtin.module {
  // CHECK: %keys = plan.buffer "keys" <role = "workspace", dtype = "int64", shape = [9], strides = [8]> : memref<9xi64>
  %keys = plan.buffer "keys" <role = "workspace", dtype = "int64", shape = [9], strides = [8]> : memref<9xi64>
  %order = plan.buffer "order" <role = "workspace", dtype = "int32", shape = [9], strides = [4]> : memref<9xi32>
  // CHECK: %weights = plan.table [1 : i32, 2 : i32] : memref<2xi32>
  %weights = plan.table [1 : i32, 2 : i32] : memref<2xi32>
  // CHECK: plan.entry "setup" {
  plan.entry "setup" {
  }
  plan.entry "run" {
    // CHECK: plan.repeat while 6 bound 10 {
    plan.repeat while 6 bound 10 {
      // CHECK: plan.stage 0 {
      plan.stage 0 {
        // CHECK: plan.guard 0 {
        plan.guard 0 {
          // CHECK: plan.kernel "check" [0] to [2] attributes {plan.workers = 2 : i64} {
          plan.kernel "check" [0] to [2] attributes {plan.workers = 2 : i64} {
          ^bb0(%part: index):
            %end = arith.constant 24 : index
            // CHECK: plan.sweep %part to %end of [4, 6] within [1, 1] to [3, 5] {
            plan.sweep %part to %end of [4, 6] within [1, 1] to [3, 5] {
            ^bb1(%i: index, %j: index):
              // CHECK: plan.prefetch %keys[%j] : memref<9xi64>
              plan.prefetch %keys[%j] : memref<9xi64>
            }
          }
          plan.kernel "pack" [] to [] {
            %count = arith.constant 4 : index
            // CHECK: %after = plan.compress %count of %keys where %order to %keys[%count] : memref<9xi64>, memref<9xi32>, memref<9xi64>
            %after = plan.compress %count of %keys where %order to %keys[%count] : memref<9xi64>, memref<9xi32>, memref<9xi64>
            // CHECK: %fast = plan.slides
            %fast = plan.slides
            %window = memref.alloca() : memref<48xi64>
            %left = memref.alloca() : memref<16xi64>
            // CHECK: plan.slide %window at %keys[%count] by [-1] into %left : memref<16xi64> using memref<48xi64>, memref<9xi64>
            plan.slide %window at %keys[%count] by [-1] into %left : memref<16xi64> using memref<48xi64>, memref<9xi64>
            %local = memref.alloca() : memref<f32>
            // CHECK: plan.exchange %local by %count : memref<f32>
            plan.exchange %local by %count : memref<f32>
            %first = arith.constant 0 : i32
            // CHECK: %shuffled = plan.collective "shuffle"(%count, %first) : (index, i32) -> index
            %shuffled = plan.collective "shuffle"(%count, %first) : (index, i32) -> index
            %pair = memref.alloca() : memref<2xi64>
            // CHECK: plan.wide "load" %pair at %keys[%count] : memref<2xi64>, memref<9xi64>
            plan.wide "load" %pair at %keys[%count] : memref<2xi64>, memref<9xi64>
            // CHECK: plan.gather %left from %keys[%count] stride 5 : memref<16xi64>, memref<9xi64>
            plan.gather %left from %keys[%count] stride 5 : memref<16xi64>, memref<9xi64>
            // CHECK: %before = plan.skew %keys[%count] : memref<9xi64>
            %before = plan.skew %keys[%count] : memref<9xi64>
            // CHECK: plan.stream %left part %before, %count to %keys[%count] : memref<16xi64>, memref<9xi64>
            plan.stream %left part %before, %count to %keys[%count] : memref<16xi64>, memref<9xi64>
            // CHECK: plan.fence
            plan.fence
          }
          // CHECK: plan.call "send" 0 on %keys : memref<9xi64>
          plan.call "send" 0 on %keys : memref<9xi64>
          // CHECK: plan.scan %keys count 7 using %keys : memref<9xi64>, memref<9xi64>
          plan.scan %keys count 7 using %keys : memref<9xi64>, memref<9xi64>
          // CHECK: plan.sort %keys, %order count 7 bits 12 using %keys, %order, %keys : memref<9xi64>, memref<9xi32>, memref<9xi64>, memref<9xi32>, memref<9xi64>
          plan.sort %keys, %order count 7 bits 12 using %keys, %order, %keys : memref<9xi64>, memref<9xi32>, memref<9xi64>, memref<9xi32>, memref<9xi64>
        }
      }
    }
  }
}
