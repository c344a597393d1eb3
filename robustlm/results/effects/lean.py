"""How far the default's bounds will lean in an experiment that has not yet been run."""

from dataclasses import dataclass

import numpy as np
import scipy

from robustlm.families.gaussian import Gaussian
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options
from robustlm.methods import Catoni
from robustlm.methods.default.constants import LEAN
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.quantiles import quantiles
from robustlm.numerics.rows import Chunk, MemoryRows, times
from robustlm.problems.plain import Sample
from robustlm.results.record import Record

LOGITS = np.linspace(-12, 12, 97)  # of the levels at which the past noise is kept, most of them in its tails
MOST_POINTS = 500  # of that noise in each arm


@dataclass(frozen=True)
class Lean:
    """A small arm may not have had its extreme responses yet, so the bounds allow for them, at a cost in power."""

    noise: Array  # its quantiles at LOGITS
    rows_per_unit: float
    options: Options

    @staticmethod
    def of(record: Record) -> Lean | None:
        """None for a baseline or a class family, whose bounds do not lean."""
        if record.method.baseline or record.spec.family.bounded:
            return None
        residuals = record.fit.residuals().map(
            lambda part: (times(part.residual, part.chunk.weights), part.chunk.counts)
        )
        noise = quantiles(residuals, scipy.special.expit(LOGITS), record.facts.nobs)
        options = record.fit.options
        default = Options(options.method if isinstance(options.method, Catoni) else Catoni(), options.delta)
        return Lean(noise, record.facts.nobs / record.rule.units, default)

    def against(self, difference: float, units: Array) -> float:
        """The lean toward 0 of a `difference`, in a typical study with so many control and treated units."""
        control, treated = (self._arm(rows) for rows in units * self.rows_per_unit)
        y, counts = np.hstack([control, treated])
        X = Matrix(np.array([np.ones(len(y)), np.arange(len(y)) >= control.shape[1]]))
        study = MemoryRows([Chunk(X, y, counts=counts)])
        sample = Sample(study, Gaussian(), ["control", "effect"], "y", np.arange(2), np.array([1.0, 0.0]))
        rule = Fit.of(sample, self.options).rule
        assert isinstance(rule, DeltaRule)
        return LEAN * max(-np.sign(difference) * rule.tail[1], 0.0)

    def _arm(self, rows: float) -> Array:
        """Some quantiles of the noise, and how many of the rows each stands for: few in the tails, but at least one."""
        edges = np.sin(np.linspace(0, np.pi / 2, 1 + min(int(1.5 * rows**0.5), MOST_POINTS))) ** 2
        levels = (edges[:-1] + edges[1:]) / 2
        return np.array([np.interp(scipy.special.logit(levels), LOGITS, self.noise), rows * np.diff(edges)])
