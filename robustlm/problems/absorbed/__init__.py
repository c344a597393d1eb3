"""Factors whose effects are solved for without being given dense columns. Their rows are in memory."""

from robustlm.problems.absorbed import steps as steps
