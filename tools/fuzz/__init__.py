"""The differential fuzzer: seeded random laws, run on every backend and compared with the reference."""
