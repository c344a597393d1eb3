"""The only code that knows patsy or reads a frame. It gives rows, and a storable recipe for more."""
