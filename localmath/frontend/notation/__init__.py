"""The notation: a Python function, read from its source and walked on symbolic values."""
