// The Gray-Scott model, with a feed of 0.037 and a kill rate of 0.06.
reaction.network on [64, 64] {
  %u = reaction.species "u" diffusion 0.2
  %v = reaction.species "v" diffusion 0.1
  reaction.rule (%u, %v, %v) -> (%v, %v, %v) rate 1.0
  reaction.rule () -> (%u) rate 0.037
  reaction.rule (%u) -> () rate 0.037
  reaction.rule (%v) -> () rate 0.037
  reaction.rule (%v) -> () rate 0.06
}
