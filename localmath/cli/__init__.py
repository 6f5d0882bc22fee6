"""The commands `localmath` and `localmath-opt`."""
