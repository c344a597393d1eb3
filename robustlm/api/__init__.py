"""The public functions: they check options, build the design, fit, and wrap the result."""
