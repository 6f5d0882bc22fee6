// RUN: ROUNDTRIP
// RUN: xdsl-opt %s | filecheck %s

builtin.module attributes {law.version = 1} {
  // CHECK: %cells = law.space "cells" [8]
  %cells = law.space "cells" [8]
  // CHECK: %faces = law.space "faces" [4, 0, 6] tag "staggered"
  %faces = law.space "faces" [4, 0, 6] tag "staggered"
  // CHECK: %u = law.field "u" on %cells : f32
  %u = law.field "u" on %cells : f32
  // CHECK: %stress = law.field "stress" on %faces : f64[3, 3]
  %stress = law.field "stress" on %faces : f64[3, 3]
  // CHECK: %bodies = law.field "bodies" on %cells : {"id": ui32, "state": {"x": f64[3], "alive": i1}[2]}
  %bodies = law.field "bodies" on %cells : {"id": ui32, "state": {"x": f64[3], "alive": i1}[2]}
  // CHECK: %list = law.collection "list" capacity 100 : i16
  %list = law.collection "list" capacity 100 : i16
  // CHECK: %pairs = law.collection "pairs" capacity 100 groups %cells provenance : {"other": i32, "gap": f32}
  %pairs = law.collection "pairs" capacity 100 groups %cells provenance : {"other": i32, "gap": f32}
  // CHECK: %dt = law.parameter "dt" from "0" to "0.1" : f32
  %dt = law.parameter "dt" from "0" to "0.1" : f32
  // CHECK: %seed = law.parameter "seed" to "18446744073709551615" : ui64
  %seed = law.parameter "seed" to "18446744073709551615" : ui64
}
