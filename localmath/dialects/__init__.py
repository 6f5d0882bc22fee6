"""The law dialect, the plan dialect, and the conventions of the loop level below them."""
