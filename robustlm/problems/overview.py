"""An overview of the response and the columns, from one pass over the rows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.links import LOG
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, total


class Usual(NamedTuple):
    """The most frequent of 0, the least response, the greatest and the classes. Any other response is an event."""

    value: float
    repeats: float


@dataclass(frozen=True)
class Overview:
    n: float  # rows, with repeats
    weight_sum: float
    squared_weights: float
    y_sum: float
    exposure: float  # Σ exp(offset), under the log link
    tally: dict[float, float]  # how often the least response, the greatest, 0 and each class occur
    weighted: bool
    clusters: int
    least: Array  # the least value of each dense column, and then of the offset
    greatest: Array
    mean_weight: float = 1.0  # the number by which the user's weights were divided

    @staticmethod
    def of(chunk: Chunk, family: Family) -> Overview:
        y, counts, weights, case_weights = chunk.y, chunk.counts, chunk.weights, chunk.case_weights
        values = {float(y.min()), float(y.max()), 0.0, *range(len(family.classes))}
        tally = {
            value: float(np.count_nonzero(y == value) if counts is None else counts @ (y == value)) for value in values
        }
        n = len(y) if counts is None else counts.sum()
        weight_sum = exposure = n if weights is None else case_weights.sum()
        if chunk.offset is not None and family.link is LOG:
            exposure = total(LOG.inverse(chunk.offset), case_weights)
        offset = np.zeros(1) if chunk.offset is None else chunk.offset
        return Overview(
            n=n,
            weight_sum=weight_sum,
            squared_weights=n if weights is None else total(weights, case_weights),
            y_sum=total(y, case_weights),
            exposure=exposure,
            tally=tally,
            weighted=weights is not None,
            clusters=0 if chunk.clusters is None else int(chunk.clusters.max()) + 1,
            least=np.append(chunk.X.dense.min(axis=1), offset.min()),
            greatest=np.append(chunk.X.dense.max(axis=1), offset.max()),
        )

    def __add__(self, other: Overview) -> Overview:
        tally = Counter(self.tally)
        tally.update(other.tally)
        sums = ("n", "weight_sum", "squared_weights", "y_sum", "exposure")
        return replace(
            self,
            **{name: getattr(self, name) + getattr(other, name) for name in sums},
            tally=dict(tally),
            clusters=max(self.clusters, other.clusters),
            least=np.minimum(self.least, other.least),
            greatest=np.maximum(self.greatest, other.greatest),
        )

    @property
    def effective(self) -> float:
        """Kish's effective sample size."""
        return self.weight_sum**2 / self.squared_weights

    @property
    def range(self) -> tuple[float, float]:
        seen = [value for value, count in self.tally.items() if count]
        return min(seen), max(seen)

    def usual(self, classes: int) -> Usual:
        value = max((0.0, *self.range, *range(classes)), key=self.tally.__getitem__)
        return Usual(value, self.tally[value])
