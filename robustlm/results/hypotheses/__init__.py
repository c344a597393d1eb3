"""Tests of linear hypotheses and of terms."""
