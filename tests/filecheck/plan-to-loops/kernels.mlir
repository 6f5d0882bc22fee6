// RUN: localmath-opt %s -p plan-to-loops | filecheck %s --check-prefix=CPU
// RUN: sed 's/target = "cpu"/target = "cuda"/' %s | localmath-opt -p plan-to-loops | filecheck %s --check-prefix=GPU

// On a CPU a thread takes a slab of rows. The ends of a row wrap; its middle is affine, and does not.
// CPU: func.func private @lm_shift_{{[0-9]+}}(%u: memref<64x64xf32>, %v: memref<64x64xf32>, %thread: index)
// CPU: affine.for %[[I:\w+]] = {{.*}}%thread
// CPU: affine.for %[[J:\w+]] = 2 to 50 {
// CPU-NEXT: affine.load %u[%[[I]], %[[J]] + -2]
// CPU-NEXT: affine.load %u[%[[I]], %[[J]] + 3]
// CPU-NOT: mod
// CPU: } {plan.independent = true}
// CPU: scf.for
// CPU: mod 64
//
// The entry tests the guards.
// CPU-LABEL: func.func @lm_run
// CPU: scf.while
// CPU: scf.if
// CPU: affine.parallel
// CPU: func.call @lm_shift_
// CPU: func.call @lm_scan_
// CPU: func.call @lm_mark_{{.*}} {plan.stage = 3 : i64}
// CPU: attributes {plan.word = 6 : i64, plan.bound = 10 : i64}
//
// On a GPU a kernel tests the repeat and the guard around it, and has a thread for each point.
// GPU: gpu.module
// GPU: gpu.func
// GPU: gpu.block_id
// GPU-NEXT: gpu.thread_id
// GPU-COUNT-2: memref.load %status[
// GPU: scf.if
// GPU: arith.constant 4096 : i32
// GPU: sym_name = "lm_shift_{{.*}}known_block_size = array<i32: 256, 1, 1>
//
// The entry is a list of launches. A scan takes its count from a word that is zero unless the guards hold,
// which the kernel before it sets too.
// GPU: func.func private @lm_scan_{{.*}} plan.word = 5 : i64
// GPU-LABEL: func.func @lm_run
// GPU-NOT: scf.if
// GPU: gpu.launch_func{{.*}}@lm_shift_
// GPU-NEXT: func.call @lm_scan_
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %status = plan.buffer "status" <role = "status", dtype = "int64", shape = [8], strides = [8]> : memref<8xi64>
  %u = plan.buffer "u" <role = "field", dtype = "float32", shape = [64, 64], strides = [256, 4]> : memref<64x64xf32>
  %v = plan.buffer "v" <role = "field", dtype = "float32", shape = [64, 64], strides = [256, 4]> : memref<64x64xf32>
  %sums = plan.buffer "sums" <role = "workspace", dtype = "int64", shape = [9], strides = [8]> : memref<9xi64>
  %spare = plan.buffer "spare" <role = "workspace", dtype = "int64", shape = [20480], strides = [8]> : memref<20480xi64>
  plan.entry "setup" {}
  plan.entry "run" {
    plan.repeat while 6 bound 10 {
      plan.stage 3 {
        plan.guard 0 {
          plan.kernel "shift" [0, 0] to [64, 64] attributes {plan.workers = 4, plan.independent = true} {
          ^bb0(%i: index, %j: index):
            %west = affine.apply affine_map<(d0) -> ((d0 - 2) mod 64)> (%j)
            %east = affine.apply affine_map<(d0) -> ((d0 + 3) mod 64)> (%j)
            %left = memref.load %u[%i, %west] : memref<64x64xf32>
            %right = memref.load %u[%i, %east] : memref<64x64xf32>
            %sum = arith.addf %left, %right : f32
            memref.store %sum, %v[%i, %j] : memref<64x64xf32>
          }
          plan.scan %sums count 7 using %spare : memref<9xi64>, memref<20480xi64>
        }
      }
    }
  }
}
