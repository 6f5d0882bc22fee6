// Ten steps of diffusion on a ring, written by hand:
//   localmath run examples/smooth.mlir --bind u=u.npy --param dt=0.1 --out result.npz
builtin.module attributes {law.version = 1 : i64} {
  %ring = law.space "ring" [64]
  %u = law.field "u" on %ring : f32
  %dt = law.parameter "dt" from "0" to "0.5" : f32
  law.repeat rounds 10 {
    law.stage "smooth" over %ring {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %u
      %here = law.at %ring[%i]
      %west = law.at %ring[%i] offset [-1] wrap [0]
      %east = law.at %ring[%i] offset [1] wrap [0]
      %centre = law.read %u[%here] : f32
      %left = law.read %u[%west] : f32
      %right = law.read %u[%east] : f32
      %step = law.value %dt : f32
      %around = arith.addf %left, %right : f32
      %twice = arith.addf %centre, %centre : f32
      %curvature = arith.subf %around, %twice : f32
      %change = arith.mulf %step, %curvature : f32
      %next = arith.addf %centre, %change : f32
      %finite = arith.cmpf oeq, %centre, %centre : f32
      law.check %finite "assertion" "u is not a number"
      law.publish %port at %here = %next : f32
    }
  }
}
