"""Tests of terms, and of one fit against a larger one."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from robustlm.data.partitions import PartitionedRows
from robustlm.design.distributed import PartitionedDesign
from robustlm.errors import OptionError, listing, warn
from robustlm.fitting.joint import JointTest
from robustlm.fitting.nesting import Aliasing, Pair, different_rows, nesting
from robustlm.numerics.rows import Chunk, MemoryRows, Rows
from robustlm.results.hypotheses.linear import tested
from robustlm.results.record import Record


def of_terms(record: Record) -> pd.DataFrame:
    """Type II tests: each term is tested given that those which contain it are 0. Main effects come first, as in R."""
    factors = dict(sorted(record.spec.term_factors.items(), key=lambda term: len(term[1])))
    terms, null = np.array(record.spec.terms), record.facts.null
    if null is None:
        aliasing = Aliasing(np.zeros((0, len(terms))), np.ones(len(terms)))
    else:
        aliasing = Aliasing.of(null, record.design.rows.reduce(lambda chunk: chunk.X.squares()))
    hypotheses = {}
    for term in factors:
        containing = np.isin(terms, [other for other in factors if factors[other] > factors[term]])
        if restrictions := aliasing.dropping(terms == term, containing, record.spec.family.outputs):
            hypotheses[term] = restrictions
    tests = tested(record, hypotheses)
    if untested := [term for term in factors if term not in tests]:
        warn(
            f"There is no test of {listing(untested)}: the other terms can make all of its columns, as stores make "
            "their regions. To test it, leave those terms out; for nested groups, give the inner ones as cluster=."
        )
    return _table(dict.fromkeys(factors, JointTest(np.nan, np.nan, 0)) | tests)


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
    data, loads = source[[key for key in source.columns if key in read]], (ours.load, theirs.load)
    return PartitionedRows(data, lambda *partition: _zipped(*(load(*partition) for load in loads)))


def _zipped(smaller: Sequence[Chunk], larger: Sequence[Chunk]) -> list[Pair]:
    if len(smaller) != len(larger):
        raise different_rows()
    return list(map(Pair, smaller, larger, strict=True))


def _table(tests: Mapping[str, JointTest]) -> pd.DataFrame:
    lines = [(term, test.statistic, test.rank, test.pvalue) for term, test in tests.items()]
    return pd.DataFrame(lines, columns=["term", "statistic", "df", "p.value"])
