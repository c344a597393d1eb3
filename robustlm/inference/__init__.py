"""From a fit to its errors: a kind of dependence groups the rows into units, whose scores give a covariance."""
