"""What the accuracy and effects suites share: the default, its dense reference, the plain fit, and their measures."""

import warnings
from typing import NamedTuple

import numpy as np

import robustlm
from benchmarks.common import arguments
from tests import reference

FAMILIES = {None: "gaussian", 1: "poisson", 1.5: robustlm.Tweedie(1.5)}  # by the power of the variance


class Estimate(NamedTuple):
    """The coefficients and their 95% intervals."""

    coef: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def package(X, y, power=None, **options):
    res = robustlm.fit_matrix(X, y, family=FAMILIES[power], **options)
    return Estimate(res.params.to_numpy(), *res.conf_int().to_numpy().T)


def plain(X, y, power=None, **options):
    """Least squares or the GLM, with HC3 errors."""
    return package(X, y, power, method="ols", **options)


def dense(X, y, power=None):
    fit = reference.Fit(X, y, power)
    return Estimate(fit.coef, *np.transpose([fit.bounds(contrast).interval() for contrast in np.eye(X.shape[1])]))


def stacked(estimates):
    """One `Estimate` whose arrays have a row for each sample."""
    return Estimate(*np.swapaxes(estimates, 0, 1))


def covered(estimate, truth):
    return (estimate.lower <= truth) & (truth <= estimate.upper)


def width(estimate):
    """Each coefficient's median width over the samples."""
    return np.median(estimate.upper - estimate.lower, axis=0)


def interval_score(estimate, truth):
    """Gneiting and Raftery's score is the width, plus 2/α times any miss. Lower is better."""
    miss = np.maximum(estimate.lower - truth, 0) + np.maximum(truth - estimate.upper, 0)
    return np.mean(estimate.upper - estimate.lower + 40 * miss, axis=0)


def run(description, parts, package_parts, argv, repeats):
    """Run a suite from the command line. The dense reference can stand in for the package in `parts` alone."""
    parser = arguments(description)
    parser.add_argument("--only", nargs="+", choices=[*parts, *package_parts])
    parser.add_argument("--repeats", type=int, default=repeats, help="samples of each population (default %(default)s)")
    parser.add_argument("--reference", action="store_true", help="run the dense reference in place of the package")
    args = parser.parse_args(argv)
    args.default = dense if args.reference else package
    if args.quick:
        args.repeats = 3
    available = parts if args.reference else parts | package_parts
    if not set(args.only or ()) <= set(available):
        parser.error(f"The dense reference can run only these parts: {', '.join(parts)}.")
    with warnings.catch_warnings(action="ignore", category=robustlm.RobustlmWarning):
        for name in args.only or available:
            available[name](args)
