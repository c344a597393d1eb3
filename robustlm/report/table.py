"""The table that every summary and comparison is."""

from dataclasses import dataclass

from robustlm.report import latex, render
from robustlm.report.contents import Contents


@dataclass(frozen=True, repr=False)
class Table(Contents):
    """A summary or a table of fits. It prints as text, and displays itself in a notebook.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> table = robustlm.fit("meddol ~ female", df).summary()
    >>> table.as_csv().splitlines()[0]
    ',coef,std err,t,p,lower,upper'
    >>> all("female" in text for text in (table.as_text(), table.as_html(), table.as_latex(), table.as_markdown()))
    True
    """

    unabridged: Table | None = None  # where the body was cut short to fit a screen

    def as_text(self) -> str:
        """Plain text, for a fixed-width font."""
        return render.text(self)

    def as_html(self) -> str:
        """An HTML fragment with its own styles."""
        return render.html(self)

    def as_latex(self) -> str:
        r"""A ``table`` environment. It needs ``\usepackage{booktabs}``."""
        return latex.latex(self)

    def as_markdown(self) -> str:
        """A pipe table, with the facts above it and the notes below."""
        return render.markdown(self)

    def as_csv(self) -> str:
        """The whole table, then the facts and notes. Text that a spreadsheet would run gets an apostrophe."""
        return render.csv(self.unabridged or self)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
