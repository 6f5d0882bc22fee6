"""The explicit form: a stage as data, whose evaluator is called on symbolic values. It needs no source text."""
