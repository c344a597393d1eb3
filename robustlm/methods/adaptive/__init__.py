"""The adaptive method. `method` puts the other files together."""

from robustlm.methods.adaptive.method import Adaptive

__all__ = ["Adaptive"]
