"""Binding storage to a law, compiling it through the cache, running it, and looking at it."""
