"""Settings of the manual. Build it with `make docs`."""

import shutil
from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import robustlm

project = "robustlm"
release = robustlm.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "conf.py"]
html_theme = "furo"
html_title = "robustlm"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_math_renderer = "mathml"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_use_rtype = False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 120

# Sphinx reads only below this folder.
here = Path(__file__).parent
shutil.rmtree(here / "vignettes", ignore_errors=True)
shutil.copytree(here.parent / "vignettes", here / "vignettes", ignore=shutil.ignore_patterns("__pycache__"))


def visit_math(translator, node):
    """Browsers draw MathML themselves, so the manual needs no script from the network."""
    block = isinstance(node, nodes.math_block)
    mathml = tex2mathml(node.astext().strip(), as_block=block)
    translator.body.append(f'<div style="overflow-x:auto;margin:0.8em 0">{mathml}</div>' if block else mathml)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (visit_math, None), (visit_math, None))
