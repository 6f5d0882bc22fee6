"""A periodic world of living cells, whose complete step is one law."""
