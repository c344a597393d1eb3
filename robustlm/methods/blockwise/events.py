"""Rare events: the few rows whose response differs from a value that most rows share, such as claims among zeros."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import evaluate
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, filled, times
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate

EVENTS_EACH = 3  # with fewer for each block, one more or less would move a block's fit by too much
MINORITY = 3  # events are rare only where fewer than one row in so many is one


@dataclass(frozen=True)
class Events:
    """The rows whose response is not `usual`, and how many others share each one's part of the design."""

    usual: float
    count: float
    rows: float
    inverse_grams: tuple[Array, Array] | None  # of the events and of all rows; None if the design is too wide

    @staticmethod
    def of(problem: Problem) -> Events | None:
        """The events, or None if no response value is repeated or all responses are equal."""
        usual, repeats = problem.usual
        if not 1 < repeats < problem.n:
            return None
        if not problem.has_gram:
            return Events(usual, problem.n - repeats, problem.n, None)
        gram = problem.rows.reduce(lambda chunk: chunk.X.gram(times(1.0 * (chunk.y != usual), chunk.case_weights)))
        whitener = problem.whitener
        inverses = linalg.pseudo_inverse(gram, whitener)[0], whitener @ whitener.T
        return Events(usual, problem.n - repeats, problem.n, inverses)

    def rare(self, blocks: int, chunk: Chunk) -> Array:
        """The positions of the events that are rare, and have too few like them to give some to every block."""
        at = np.flatnonzero(chunk.y != self.usual)
        among_events, overall = np.full(len(at), 1 / self.count), np.full(len(at), 1 / self.rows)
        if self.inverse_grams is not None:
            events = chunk.take(at)
            among_events, overall = (times(events.X.quadratic(form), events.weights) for form in self.inverse_grams)
        # Whole numbers of rows sit exactly on these limits, and rounding must not decide them.
        return at[among_events * (1 - 1e-6) > np.maximum(1 / (EVENTS_EACH * blocks), MINORITY * overall)]

    def rare_shares(self, blocks: int, family: Family, default: Estimate) -> Callable[[Chunk], tuple[Array, Array]]:
        """Finds a chunk's rare events, and the share of each that the default fit counts. It holds no rows."""
        coef, share = default.coef, default.counted

        def find(chunk: Chunk) -> tuple[Array, Array]:
            at = self.rare(blocks, chunk)
            kept = share(evaluate(chunk, family, coef)) if at.size else None
            return at, filled(None if kept is None else kept[at], len(at))

        return find
