"""What statsmodels keeps on ``results.model``."""

from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import collect
from robustlm.results.record import Record


class Model:
    """The names, and copies of the arrays, of the rows that a fit used.

    Attributes
    ----------
    endog_names, exog_names, formula

    Examples
    --------
    >>> res.model.exog.shape, res.model.endog.shape, res.model.endog_names
    ((20190, 3), (20190,), 'meddol')
    """

    def __init__(self, record: Record) -> None:
        self._record, spec = record, record.spec
        self.endog_names, self.exog_names, self.formula = spec.response, list(spec.names), spec.description

    @property
    def exog(self) -> Array:
        """The design matrix, with a column for each of ``exog_names``. Absorbed effects have none."""
        self._record.in_memory("model.exog")
        return collect(self._record.design.rows, lambda chunk: chunk.X.to_dense()).T

    @property
    def endog(self) -> Array:
        """The response. Classes are numbered from 0, and successes out of trials are a proportion."""
        self._record.in_memory("model.endog")
        return collect(self._record.design.rows, lambda chunk: chunk.y)

    def __repr__(self) -> str:
        return f"<robustlm model: {self.formula}>"
