"""Averages and contrasts of predictions, over a grid of rows."""
