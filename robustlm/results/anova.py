"""Tests of terms, and of one fit against a larger one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from robustlm.core.rows import Chunk, MemoryRows, Rows
from robustlm.data.partitions import PartitionedRows
from robustlm.design.design import Spec
from robustlm.design.distributed import PartitionedDesign
from robustlm.design.matrices import MatrixSpec
from robustlm.errors import OptionError
from robustlm.fitting.joint import JointTest, Restrictions
from robustlm.fitting.nesting import Pair, different_rows, nesting
from robustlm.results.hypotheses import term_rows, tested
from robustlm.results.record import Record


def of_terms(record: Record) -> pd.DataFrame:
    """Type II: each term given that those which contain it are 0."""
    rows, factors = term_rows(record), _terms(record.spec)
    hypotheses = {}
    for term in filter(rows.__contains__, factors):
        containing = [rows[other] for other in factors if factors[other] > factors[term] and other in rows]
        given = np.concatenate(containing) if containing else None
        hypotheses[term] = Restrictions(rows[term], np.zeros(len(rows[term])), given)
    return _table(dict.fromkeys(factors, JointTest(np.nan, np.nan, 0)) | tested(record, hypotheses))


def _terms(spec: Spec) -> dict[str, frozenset[str]]:
    """The factors of each term but the intercept. As in R, main effects come first."""
    if not isinstance(spec, MatrixSpec):
        return dict(sorted(spec.term_factors.items(), key=lambda term: len(term[1])))
    constant = np.flatnonzero([] if spec.constant is None else spec.constant).tolist()
    return {name: frozenset([name]) for j, name in enumerate(spec.names) if [j] != constant}


def of_nested(smaller: Record, larger: Record) -> pd.DataFrame:
    if smaller.spec.family != larger.spec.family:
        raise OptionError("anova() needs two fits of the same family.")
    if [each.label for each in smaller.spec.absorbed] != [each.label for each in larger.spec.absorbed]:
        raise OptionError("anova() cannot test absorbed effects: both fits need the same ones, in the same order.")
    added = [term for term in dict.fromkeys(larger.spec.terms) if term not in smaller.spec.terms]
    restrictions = nesting(_pairs(smaller, larger), smaller.spec.names, larger.fit)
    return _table(tested(larger, {" + ".join(added) or larger.spec.description: restrictions}))


def _pairs(smaller: Record, larger: Record) -> Rows:
    ours, theirs = smaller.design.rows, larger.design.rows
    if isinstance(ours, MemoryRows) and isinstance(theirs, MemoryRows):
        return MemoryRows(_zipped(ours.chunks, theirs.chunks))
    if not (isinstance(ours, PartitionedRows) and isinstance(theirs, PartitionedRows)):
        raise different_rows()
    # The smaller's formula is read on the larger's rows, so these sums must show that they are its own too.
    sums = [rows.reduce(lambda chunk: np.array([len(chunk.y), np.abs(chunk.y).sum()])) for rows in (ours, theirs)]
    if not np.allclose(sums[0], sums[1], rtol=1e-10, atol=0):
        raise different_rows()
    assert isinstance(larger.design, PartitionedDesign)
    source, read = larger.design.source, {*ours.data.columns, *theirs.data.columns}
    return PartitionedRows(
        source[[key for key in source.columns if key in read]], partial(_load, ours.load, theirs.load)
    )


Load = Callable[[pd.DataFrame, int], Sequence[Chunk]]


def _load(smaller: Load, larger: Load, partition: pd.DataFrame, number: int) -> list[Pair]:
    return _zipped(smaller(partition, number), larger(partition, number))


def _zipped(smaller: Sequence[Chunk], larger: Sequence[Chunk]) -> list[Pair]:
    if len(smaller) != len(larger):
        raise different_rows()
    return list(map(Pair, smaller, larger))


def _table(tests: Mapping[str, JointTest]) -> pd.DataFrame:
    lines = [(term, test.statistic, test.rank, test.pvalue) for term, test in tests.items()]
    return pd.DataFrame(lines, columns=["term", "statistic", "df", "p.value"])
