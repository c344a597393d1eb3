"""Factors whose effects are solved for without being given dense columns. Their rows are in memory."""

from robustlm.core.absorbed import steps as steps  # registers its stepper
