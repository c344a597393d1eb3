"""The vignettes and the README run as written, and public names are documented."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import robustlm

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted((ROOT / "vignettes").glob("*.py")), ids=lambda path: path.stem)
def test_a_vignette_runs_without_our_warnings(path, tmp_path):
    environment = {**os.environ, "MPLBACKEND": "Agg"}
    run = subprocess.run([sys.executable, path], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert not re.search("(Data|Convergence|Runtime)Warning", run.stderr), run.stderr
    assert not list(tmp_path.iterdir())


def test_the_readmes_code_prints_what_the_readme_shows(capsys):
    readme, names = (ROOT / "README.md").read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        exec(code, names)
    assert "".join(re.findall(r"```text\n(.*?)```", readme, re.DOTALL)) == capsys.readouterr().out != ""


@pytest.mark.parametrize("name", robustlm.__all__)
def test_a_public_name_has_an_example(name):
    assert ">>> " in getattr(robustlm, name).__doc__


@pytest.mark.parametrize("name", robustlm.__all__)
def test_an_editor_can_read_a_public_signature(name):
    """Annotations are evaluated for this, and some name libraries that are not imported until they are used."""
    public = getattr(robustlm, name)
    for _, function in [(name, public), *inspect.getmembers(public, inspect.isfunction)]:
        if inspect.isfunction(function) and function.__module__.startswith("robustlm"):
            assert isinstance(inspect.signature(function), inspect.Signature)
