"""The value layer: symbolic values that own typing and control flow, and record them in a graph."""
