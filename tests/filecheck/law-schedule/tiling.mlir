// RUN: localmath-opt %s --split-input-file -p law-schedule | filecheck %s --check-prefixes=CHECK,CPU
// RUN: localmath-opt %s --split-input-file -p 'law-schedule{target=cuda}' | filecheck %s --check-prefix=GPU

// A GPU has tiles only in time.
// GPU: law.stage "large" {{.*}} tiled = "in time,
// GPU-NOT: with its producers
// GPU-NOT: streams

// CPU: law.repeat {{.*}}tile = [{{.*}}], rounds_per_tile = {{[0-9]+}}, reason = "the fields exceed the cache
// CHECK-LABEL: law.stage "large"
// CPU-SAME: tiled = "in time
builtin.module attributes {law.version = 1} {
  %sheet = law.space "sheet" [4096, 4096]
  %a = law.field "a" on %sheet : f32
  law.repeat rounds 100 {
    law.stage "large" over %sheet {
    ^bb0(%item: i64, %i: i64, %j: i64):
      %port = law.unique %a
      %north = law.at %sheet[%i, %j] offset [-1, 0] wrap [0, 1]
      %east = law.at %sheet[%i, %j] offset [0, 1] wrap [0, 1]
      %above = law.read %a[%north] : f32
      %beside = law.read %a[%east] : f32
      %sum = arith.addf %above, %beside : f32
      %centre = law.at %sheet[%i, %j]
      law.publish %port at %centre = %sum : f32
    }
  }
}

// -----

// A field that fits the cache gains nothing.
// CHECK-LABEL: law.stage "small"
// CHECK-NOT: tiled
builtin.module attributes {law.version = 1} {
  %plate = law.space "plate" [64, 64]
  %a = law.field "a" on %plate : f32
  law.repeat rounds 100 {
    law.stage "small" over %plate {
    ^bb0(%item: i64, %i: i64, %j: i64):
      %port = law.unique %a
      %north = law.at %plate[%i, %j] offset [-1, 0] wrap [0, 1]
      %east = law.at %plate[%i, %j] offset [0, 1] wrap [0, 1]
      %above = law.read %a[%north] : f32
      %beside = law.read %a[%east] : f32
      %sum = arith.addf %above, %beside : f32
      %centre = law.at %plate[%i, %j]
      law.publish %port at %centre = %sum : f32
    }
  }
}

// -----

// `until` is read after every round.
// CHECK-LABEL: law.stage "stops_early"
// CHECK-NOT: tiled
builtin.module attributes {law.version = 1} {
  %one = law.space "one" [1]
  %sheet = law.space "sheet" [4096, 4096]
  %done = law.field "done" on %one : i1
  %a = law.field "a" on %sheet : f32
  law.repeat rounds 100 until %done {
    law.stage "stops_early" over %sheet {
    ^bb0(%item: i64, %i: i64, %j: i64):
      %port = law.unique %a
      %north = law.at %sheet[%i, %j] offset [-1, 0] wrap [0, 1]
      %east = law.at %sheet[%i, %j] offset [0, 1] wrap [0, 1]
      %above = law.read %a[%north] : f32
      %beside = law.read %a[%east] : f32
      %sum = arith.addf %above, %beside : f32
      %centre = law.at %sheet[%i, %j]
      law.publish %port at %centre = %sum : f32
    }
  }
}

// -----

// A failure must leave every earlier round published, and no later one.
// CHECK-LABEL: law.stage "can_fail"
// CHECK-NOT: tiled
builtin.module attributes {law.version = 1} {
  %sheet = law.space "sheet" [4096, 4096]
  %a = law.field "a" on %sheet : f32
  law.repeat rounds 100 {
    law.stage "can_fail" over %sheet {
    ^bb0(%item: i64, %i: i64, %j: i64):
      %port = law.unique %a
      %north = law.at %sheet[%i, %j] offset [-1, 0] wrap [0, 1]
      %east = law.at %sheet[%i, %j] offset [0, 1] wrap [0, 1]
      %above = law.read %a[%north] : f32
      %beside = law.read %a[%east] : f32
      %sum = arith.addf %above, %beside : f32
      %centre = law.at %sheet[%i, %j]
      law.publish %port at %centre = %sum : f32
      %finite = arith.cmpf ord, %sum, %sum : f32
      law.check %finite "assertion" "a is not a number"
    }
  }
}

// -----

// Two stencils that cannot fuse share a tile, which holds the temporary between them.
// CHECK-LABEL: law.stage "first_blur"
// CPU-SAME: tiled_stages = 2, tile = [{{.*}}], tiled = "with its producers, whose temporaries stay in the cache"
// CHECK-LABEL: law.stage "second_blur"
// CPU-SAME: not_fused = "it needs all of between from the stage before", after = ["first_blur"]
// CPU-SAME: tiled = "with its producers
builtin.module attributes {law.version = 1} {
  %sheet = law.space "sheet" [4096, 4096]
  %a = law.field "a" on %sheet : f32
  %between = law.field "between" on %sheet : f32 {storage = {kind = "temporary"}}
  %b = law.field "b" on %sheet : f32
  law.stage "first_blur" over %sheet {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.unique %between
    %north = law.at %sheet[%i, %j] offset [-1, 0] wrap [0, 1]
    %east = law.at %sheet[%i, %j] offset [0, 1] wrap [0, 1]
    %above = law.read %a[%north] : f32
    %beside = law.read %a[%east] : f32
    %sum = arith.addf %above, %beside : f32
    %centre = law.at %sheet[%i, %j]
    law.publish %port at %centre = %sum : f32
  }
  law.stage "second_blur" over %sheet {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.unique %b
    %north = law.at %sheet[%i, %j] offset [-1, 0] wrap [0, 1]
    %east = law.at %sheet[%i, %j] offset [0, 1] wrap [0, 1]
    %above = law.read %between[%north] : f32
    %beside = law.read %between[%east] : f32
    %sum = arith.addf %above, %beside : f32
    %centre = law.at %sheet[%i, %j]
    law.publish %port at %centre = %sum : f32
  }
}

// -----

// A large result that the stage does not read goes around the cache.
// CHECK-LABEL: law.stage "once"
// CPU: law.unique %b {{.*}}streams = true
builtin.module attributes {law.version = 1} {
  %sheet = law.space "sheet" [4096, 4096]
  %a = law.field "a" on %sheet : f32
  %b = law.field "b" on %sheet : f32
  law.stage "once" over %sheet {
  ^bb0(%item: i64, %i: i64, %j: i64):
    %port = law.unique %b
    %north = law.at %sheet[%i, %j] offset [-1, 0] wrap [0, 1]
    %east = law.at %sheet[%i, %j] offset [0, 1] wrap [0, 1]
    %above = law.read %a[%north] : f32
    %beside = law.read %a[%east] : f32
    %sum = arith.addf %above, %beside : f32
    %centre = law.at %sheet[%i, %j]
    law.publish %port at %centre = %sum : f32
  }
}
