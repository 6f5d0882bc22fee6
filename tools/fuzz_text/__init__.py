"""A fuzzer of law text: a mutant is refused with its place, or else it compiles and agrees with the reference."""
