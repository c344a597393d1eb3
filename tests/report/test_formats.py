import csv
import io
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html
from markdown_it import MarkdownIt

import robustlm
from robustlm.report import cells
from robustlm.report.table import Table
from tests.data import RAND_FORMULA, mixed

NAMES = ["<b>&_%|", "=1+1", r"$\bad{^~#", "*a* [b](c)", '-2,"x"', "@SUM(1)"]


@pytest.fixture(scope="module")
def tables():
    df = mixed().assign(g=np.resize(["!", *NAMES], 600)).rename(columns={"x": NAMES[0], "y": NAMES[1]})
    res = robustlm.fit(f"`{NAMES[1]}` ~ I(1e9 * `{NAMES[0]}`) + I(z / 1e9) + g", df)
    return [
        res.summary(),
        res.compare(cv=2).summary(),
        robustlm.table(
            dict.fromkeys(NAMES[:2], res), title=NAMES[2], stars=True, show="errors", labels={"Intercept": NAMES[5]}
        ),
    ]


@pytest.mark.parametrize(
    "to_html",
    [Table.as_html, lambda table: MarkdownIt("commonmark").enable("table").render(table.as_markdown())],
    ids=["html", "markdown"],
)
def test_names_stay_text_on_a_page(tables, to_html):
    for table in tables:
        page = html.fromstring(f"<main>{to_html(table)}</main>")
        assert not page.xpath("//b | //a | //em")
        rows = [[cell.text_content().strip() for cell in row] for row in page.xpath("//tr")]
        assert rows == [list(map(str, row)) for row in (table.header, *table.body, *table.foot)]
        assert table.title in page.text_content()


def test_names_stay_text_in_csv(tables):
    for table in tables:
        rows = list(csv.reader(io.StringIO(table.as_csv())))
        assert {len(row) for row in rows} == {len(table.header)}
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
        assert {f"g[T.{name}]" for name in NAMES} <= {row[0] for row in rows}


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")
def test_latex_compiles_and_names_stay_text(tables, tmp_path):
    body = "\n\\clearpage\n".join(table.as_latex() for table in tables)
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs}"
    preamble += r"\usepackage[landscape,margin=1cm]{geometry}"
    (tmp_path / "t.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, capture_output=True)
    text = subprocess.run(["pdftotext", "t.pdf", "-"], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert all(f"g[T.{name}]" in text for name in NAMES)


@given(st.lists(st.floats(1e-9, 1e9) | st.floats(-1e9, -1e-9), min_size=1, max_size=6), st.integers(2, 6))
def test_numbers_keep_their_digits_and_line_up(values, digits):
    table = Table("t", ["", "v"], [["r", cells.number(value, digits)] for value in values])
    lines = [line for line in table.as_text().splitlines() if line.startswith("r ")]
    assert [float(line[1:]) for line in lines] == pytest.approx(values, rel=10.0 ** (1 - digits), abs=0)
    assert len({line.index(".") if "." in line else len(line) for line in lines}) == 1


def test_the_summary_fits_one_screen(randhie):
    lines = robustlm.fit(RAND_FORMULA, randhie).summary().as_text().splitlines()
    assert len(lines) <= 28
    assert max(map(len, lines)) <= 80


def test_a_table_of_fits_with_different_terms():
    small, large = robustlm.fit("y ~ x", mixed()), robustlm.fit("y ~ x + z", mixed(), method="ols")
    rows = list(
        csv.reader(io.StringIO(robustlm.table([small, large], digits=6, show="errors", labels={"z": "Size"}).as_csv()))
    )
    assert rows[5][:2] == ["Size", ""]
    assert float(rows[5][2]) == pytest.approx(large.params["z"], rel=1e-5)
    assert float(rows[6][2].strip("()")) == pytest.approx(large.bse["z"], rel=1e-5)


@pytest.mark.parametrize(
    "draw",
    [
        lambda res, **o: res.plot("coefficients", **o),
        lambda res, **o: res.compare().plot(**o),
        lambda res, **o: res.sensitivity().plot(**o),
    ],
)
def test_plots_draw_on_the_given_axes(draw):
    res = robustlm.fit("y ~ x + g", mixed().replace({"g": {"b": r"$\bad$"}}))
    figure, ax = plt.subplots()
    assert draw(res, ax=ax) is figure
    assert ax.has_data()
    draw(res).savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x", {}), ("y ~ 1", {"method": "mom"}), ("kind ~ x", {"family": "multinomial"}), ("y ~ x", {"ridge": 1})],
)
def test_the_diagnostic_figure(formula, options):
    res = robustlm.fit(formula, mixed(), **options)
    figure = res.plot()
    figure.savefig(io.BytesIO())
    assert sum(len(points.get_offsets()) for points in figure.axes[0].collections) == 600
    assert all(ax.has_data() and ax.get_xlabel() for ax in figure.axes)
