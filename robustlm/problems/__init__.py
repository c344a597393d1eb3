"""A regression made ready for any method: plain, penalised or with absorbed effects, and the steps that solve it."""
