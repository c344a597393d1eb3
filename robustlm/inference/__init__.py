"""From a fit to its bounds: a kind of dependence yields units, and a rule sums their effects on a contrast."""
