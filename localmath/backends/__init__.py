"""The printer, and the backends: `cpu`, `cuda` and `reference`."""
