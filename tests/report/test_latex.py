import math
import shutil
import subprocess

import pytest

import robustlm
from robustlm.report import cells
from robustlm.report.table import Table
from tests.data import mixed

needs_latex = pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")


def compiled(tables, folder):
    """The text of the PDF, with only the preamble that as_latex asks for."""
    body = "\n\\clearpage\n".join(table.as_latex() for table in tables)
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}\listoftables {body}\end{{document}}"
    (folder / "t.tex").write_text(source, encoding="utf-8")
    for _ in range(2):  # the second run reads the captions back
        run = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=folder, capture_output=True, check=False)
        assert not run.returncode, run.stdout[-600:]
    return subprocess.run(["pdftotext", "t.pdf", "-"], cwd=folder, check=True, capture_output=True, text=True).stdout


@needs_latex
def test_any_character_compiles(tmp_path):
    characters = [chr(code) for code in (0x4E2D, *range(0x500), *range(0x1D00, 0x2300), 0xFEFF, 0x1F600)]
    lines = ["".join(characters[i : i + 20]) for i in range(0, len(characters), 20)]
    tables = [Table(lines[i], ["", "a"], [[line, "b"] for line in lines[i : i + 10]]) for i in range(0, len(lines), 10)]
    assert "[U+4E2D]" in compiled(tables, tmp_path)


@needs_latex
def test_symbols_and_odd_numbers_are_typeset(tmp_path):
    numbers = [cells.interval(math.nan, math.inf, 3), cells.number(-2e-9, 2, "{}**"), cells.pvalue(0)]
    table = Table("εκν", ["", "a", "b", "c"], [["[√n]", *numbers], ["*ξ", *numbers]])
    text = compiled([table], tmp_path)
    assert all(symbol in text for symbol in "εκνξ√∞")
    assert "U+" not in text


def test_the_source_is_plain_and_its_columns_line_up():
    fits = [robustlm.fit("y ~ x + g", mixed(), method=method) for method in ("catoni", "ols")]
    for table in (robustlm.table(fits, stars=True), fits[0].summary()):
        source = table.as_latex()
        assert "hspace" not in source
        assert "g[T.b]" in source
        assert len({line.rindex("&") for line in source.splitlines() if line.endswith(r"\\")}) == 1


@needs_latex
@pytest.mark.parametrize("count", [3, 4, 5, 6, 8])
def test_a_wide_table_stays_on_the_page(tmp_path, count):
    fits = {f"Fit{i}": robustlm.fit("y ~ x + z + g", mixed()) for i in range(count)}
    assert set(fits) <= set(compiled([robustlm.table(fits, stars=True)], tmp_path).split())
    assert "Overfull" not in (tmp_path / "t.log").read_text(errors="replace")
