// RUN: localmath-opt %s -p cpu-batch --split-input-file | filecheck %s

// Each lane keeps a maximum of its own, beside the item's store. Only the last loop touches the cell.
// CHECK-LABEL: plan.kernel "largest"
// CHECK: %[[LANES:\w+]] = memref.alloca() : memref<256xf32>
// CHECK: plan.sweep
// CHECK-NOT: %total
// CHECK:   memref.store {{.*}} %v[
// CHECK:   memref.store {{.*}} %[[LANES]][
// CHECK: scf.for
// CHECK:   memref.store {{.*}} %total[
builtin.module attributes {plan.options = #law.options<>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<4096xf32>
  %v = plan.memory "v" <dtypes = ["float32"], role = "field"> : memref<4096xf32>
  %total = plan.memory "total" <dtypes = ["float32"], role = "field"> : memref<1xf32>
  plan.entry "run" {
    plan.kernel "largest" [] to [] {
      %zero = arith.constant 0 : index
      %end = arith.constant 4096 : index
      %fold = plan.fold <method = "serial", writes = {shape = [1], least = 1}, kinds = ["maximumf"], batches = true> into %total : memref<1xf32>
      plan.sweep %zero to %end of [4096] within [1] to [4095] {
      ^bb0(%i: index):
        %x = memref.load %u[%i] : memref<4096xf32>
        plan.emit %fold[%zero] = %x : f32
        memref.store %x, %v[%i] : memref<4096xf32>
      }
    }
  }
}

// -----

// A sum of floats keeps its order.
// CHECK-LABEL: plan.kernel "sum"
// CHECK-NOT: memref<256xf32>
// CHECK: plan.sweep
// CHECK: plan.compress
builtin.module attributes {plan.options = #law.options<>} {
  %u = plan.memory "u" <dtypes = ["float32"], role = "field"> : memref<4096xf32>
  %total = plan.memory "total" <dtypes = ["float32"], role = "field"> : memref<1xf32>
  plan.entry "run" {
    plan.kernel "sum" [] to [] {
      %zero = arith.constant 0 : index
      %end = arith.constant 4096 : index
      %fold = plan.fold <method = "serial", writes = {shape = [1], least = 1}, kinds = ["addf"], batches = true> into %total : memref<1xf32>
      plan.sweep %zero to %end of [4096] within [1] to [4095] {
      ^bb0(%i: index):
        %x = memref.load %u[%i] : memref<4096xf32>
        plan.emit %fold[%zero] = %x : f32
      }
    }
  }
}
