// Law text of version 1, with every op. Stored laws must keep their meaning, so this file never changes.
builtin.module attributes {law.version = 1 : i64} {
  %one = law.space "one" [1]
  %pair = law.space "pair" [2]
  %nodes = law.space "nodes" [3]
  %cells = law.space "cells" [6]
  %grid = law.space "grid" [2, 3] tag "plane"

  %u = law.field "u" on %cells : f32
  %key = law.field "key" on %cells : ui8
  %open = law.field "open" on %cells : i1
  %ends = law.field "ends" on %cells : i64[11]
  %load = law.field "load" on %nodes : f64
  %winner = law.field "winner" on %nodes : {"item": i64, "value": f32}
  %weighted = law.field "weighted" on %nodes : f32
  %places = law.field "places" on %cells : i64[2]
  %budget = law.field "budget" on %one : i64
  %allowance = law.field "allowance" on %one : i64
  %done = law.field "done" on %one : i1
  %members = law.collection "members" capacity 6 groups %nodes provenance : f32
  %scale = law.parameter "scale" from "0" to "2.5" : f32
  %rounds = law.parameter "rounds" : i32
  %first = law.parameter "first" : i64
  %enabled = law.parameter "enabled" : i1

  %same = law.identity "same" on %cells
  %sides = law.affine "sides" %cells to %cells offsets [[-1], [1]]
  %ring = law.boundary "ring" %sides wrap [0]
  %walled = law.boundary "walled" %sides exterior masks %open
  %padded = law.boundary "padded" %sides ghosts %pair lower [1] upper [1]
  %corners = law.fixed "corners" %cells to %nodes degree 2
  %bank = law.packed "bank" %cells to %nodes degree 2
  %home = law.index "home" %key to %nodes
  %maybe = law.index "maybe" %key to %pair optional
  %active = law.masked "active" %corners where %open
  %picked = law.selected "picked" %corners through %same
  %residents = law.inverse "residents" %home degree 3
  %housemates = law.compose "housemates" %home, %residents
  %rows = law.identity "rows" on %pair
  %onward = law.affine "onward" %nodes to %nodes offsets [[1]]
  %rightward = law.product "rightward" %grid to %grid factors %rows, %onward

  law.stage "lanes" over %cells {
  ^bb0(%item: i64, %i: i64):
    %port = law.unique %ends total
    %here = law.at %cells[%i]
    %point = law.at %grid[%item]
    %zero = arith.constant 0 : i64
    %second = arith.constant 1 : i64
    %0 = law.lane %sides[%here, %zero]
    %1 = law.lane %ring[%here, %zero]
    %2 = law.lane %walled[%here, %second]
    %3 = law.lane %padded[%here, %second]
    %4 = law.lane %bank[%here, %second]
    %5 = law.lane %maybe[%here, %zero]
    %6 = law.lane %active[%here, %zero]
    %7 = law.lane %picked[%here, %second]
    %8 = law.lane %housemates[%here, %second]
    %9 = law.lane %rightward[%point, %zero]
    %10 = law.lanes %corners[%here]
    law.publish %port at %here = %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10 : i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64
  }

  law.repeat times %rounds {
    law.stage "smooth" over %cells halo [1] gate %enabled {
    ^bb0(%item: i64, %i: i64):
      %port = law.unique %u
      %here = law.at %cells[%i]
      %west = law.at %cells[%i] offset [-1]
      %far = law.at %cells[%i] offset [3] wrap [0]
      %a = law.read %u[%west] : f32
      %b = law.read %u[%far] : f32
      %sum = arith.addf %a, %b : f32
      %factor = law.value %scale : f32
      %next = arith.mulf %sum, %factor : f32
      %finite = arith.cmpf ord, %next, %next : f32
      law.check %finite "invalid_value" "u is not a number" expected "a number" actual %next : f32 loc("model.py":12:5)
      law.publish %port at %here = %next : f32
    }
  }

  law.stage "deposit" over %cells prefix %first mask %open subset %same {
  ^bb0(%item: i64, %i: i64):
    %sum = law.reduce %load "canonical" seed {
      %hundred = arith.constant 100.0 : f64
      law.yield %hundred : f64
    } combine {
    ^bb1(%total: f64, %term: f64):
      %next = arith.subf %total, %term : f64
      law.yield %next : f64
    }
    %best = law.resolve %winner scores [f32] highest ties [ui64] fill {
      %nobody = arith.constant -1 : i64
      %nothing = arith.constant 0.0 : f32
      law.yield %nobody, %nothing : i64, f32
    }
    %append = law.collect %members by [f32]
    %here = law.at %cells[%i]
    %zero = arith.constant 0 : i64
    %end = law.lane %home[%here, %zero]
    %node = law.at %nodes[%end]
    %value = law.read %u[%here] : f32
    %wide = arith.extf %value : f32 to f64
    law.publish %sum at %node = %wide : f64
    law.publish %best at %node = %i, %value : i64, f32 keys %value, %i : f32, i64
    law.publish %append at %node = %value : f32 keys %value : f32
  }

  law.stage "weigh" over %nodes {
  ^bb0(%item: i64, %n: i64):
    %port = law.unique %weighted
    %node = law.at %nodes[%n]
    %weights = law.array 3 of f32 values [1.0 : f32, 10.0 : f32, 100.0 : f32]
    %nothing = arith.constant 0.0 : f32
    %always = arith.constant true
    %begin, %end = law.group %members[%node]
    %sum = law.loop %begin to %end maximum 3 carry %nothing : f32 -> f32 {
    ^bb1(%record: i64, %partial: f32):
      %site = law.at %members[%record]
      %value = law.read %members[%site] : f32
      %rank = arith.subi %record, %begin : i64
      %slot = law.slot %rank below 3
      %weight = law.get %weights[%slot] : f32
      %term = arith.mulf %weight, %value : f32
      %next = arith.addf %partial, %term : f32
      law.next while %always carry %next : f32
    }
    law.publish %port at %node = %sum : f32
  }

  law.stage "locate" over %cells {
  ^bb0(%item: i64, %i: i64):
    %port = law.unique %places
    %here = law.at %cells[%i]
    %zero = arith.constant 0 : i64
    %two = arith.constant 2 : i64
    %position = law.position %members[%i, %zero]
    %count = law.count %members
    %parity = arith.remui %i, %two : i64
    %slot = law.slot %parity below 2
    %start = law.slot %zero below 2
    %end = law.read %ends[%here] component 1 plus %slot : i64
    %scratch = law.array 2 of i64
    law.put %scratch[%slot] = %count : i64
    %if_even = law.get %scratch[%start] : i64
    %sum = arith.addi %if_even, %end : i64
    law.publish %port at %here = %position, %sum : i64, i64
  }

  law.repeat rounds 5 until %done {
    law.stage "spend" over %cells ordered by %u {
    ^bb0(%item: i64, %i: i64):
      %left = law.state %budget from %allowance
      %stop = law.state %done from %done
      %zero = arith.constant 0 : i64
      %only = law.at %one[%zero]
      %before = law.read %budget[%only] : i64
      %short = arith.cmpi slt, %before, %i : i64
      scf.if %short {
        law.publish %stop at %only = %short : i1
      } else {
        %after = arith.subi %before, %i : i64
        law.publish %left at %only = %after : i64
      }
      law.halt %short
    }
  }
}
