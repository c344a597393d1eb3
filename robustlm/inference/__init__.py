"""Standard errors, bounds and tests: arrays in, arrays out."""
