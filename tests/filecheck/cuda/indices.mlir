// RUN: localmath-opt %s -p lower-to-cuda -t cuda | filecheck %s --check-prefix=SMALL
// RUN: sed 's/\[1000\]/[5000000000]/' %s | localmath-opt -p lower-to-cuda -t cuda | filecheck %s --check-prefix=LARGE
// RUN: sed 's/\[1000\]/[16777216]/' %s | localmath-opt -p lower-to-cuda -t cuda | filecheck %s --check-prefix=MEDIUM

// A law without a scan, a sort or an atomic has none of their text.
// SMALL-NOT:  __shared__
// SMALL-NOT:  atomic
// SMALL:      extern "C" __global__ void __launch_bounds__({{[0-9]+}})
// SMALL:      const u32 [[I:\w+]] = {{.*}}blockIdx.x{{.*}} * 256u{{.*}}threadIdx.x
// SMALL-NEXT: if ([[I]] < 1000u) {

// Once the GPU is full, a thread takes four points, here of two items each.
// MEDIUM:     for (u32 [[I:\w+]] = {{\w+}}; [[I]] < 8388608u; [[I]] += 2097152u) {

// LARGE:      for (i64 [[I:\w+]] = {{\w+}}; [[I]] < 2500000000LL; [[I]] += {{[0-9]+}}) {

builtin.module attributes {law.version = 1 : i64} {
  %items = law.space "items" [1000]
  %u = law.field "u" on %items : i64
  law.stage "number" over %items {
  ^bb0(%item: i64, %i: i64):
    %port = law.unique %u
    %here = law.at %items[%i]
    law.publish %port at %here = %i : i64
  }
}
