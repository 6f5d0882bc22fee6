// RUN: localmath-opt %s -p expand-arith | filecheck %s

// A capped number is shifted, clamped and compared in 32 bits, unless a constant or a sum would not fit.
// CHECK: %[[X:\w+]] = arith.fptosi {{.*}} to i32
// CHECK: %[[SHIFTED:\w+]] = arith.addi %[[X]], {{.*}} : i32
// CHECK: %[[CLAMPED:\w+]] = arith.minsi %[[SHIFTED]], {{.*}} : i32
// CHECK: arith.cmpi ult, %[[CLAMPED]], {{.*}} : i32
// CHECK: arith.addi %n, %far : i64
// CHECK: arith.cmpi slt, %n, %huge : i64
builtin.module attributes {plan.manifest = {target = "cpu"}} {
  %u = plan.buffer "u" <role = "field", dtype = "float64", shape = [8], strides = [8]> : memref<8xf64>
  plan.entry "run" {
    plan.kernel "convert" [0] to [8] {
    ^bb0(%i: index):
      %three = arith.constant 3 : i64
      %far = arith.constant 268435456 : i64
      %huge = arith.constant 2147483648 : i64
      %x = memref.load %u[%i] : memref<8xf64>
      %n = arith.fptosi %x {plan.tentative = true} : f64 to i64
      %shifted = arith.addi %n, %three : i64
      %clamped = arith.minsi %shifted, %three : i64
      %inside = arith.cmpi ult, %clamped, %three : i64
      %wide = arith.addi %n, %far : i64
      %small = arith.cmpi slt, %n, %huge : i64
    }
  }
}
