"""A result as a summary, a table, a frame or a figure."""
