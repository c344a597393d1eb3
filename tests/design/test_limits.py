import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np, pandas as pd, robustlm

n = 400_000
row = np.arange(n)
df = pd.DataFrame({"y": row % 7 * 1.0, "x": np.sqrt(row), "id": row, "a": row % 100, "b": row // 100 % 100})
df["k"] = row % 2000
wide = pd.DataFrame(np.ones((3, 6000))).add_prefix("v")
flags = pd.DataFrame(np.eye(14, dtype=bool)).add_prefix("v").assign(y=1.0)
many = " + ".join(wide.columns[1:200])
cases = [
    ("y ~ x + C(id)", df, "C(id)"),
    ("y ~ C(a) * C(b)", df, "C(a):C(b)"),
    ("y ~ C(k, Sum)", df, "C(k, Sum)"),
    ("y ~ bs(x, df=100000)", df, "bs(x, df=100000)"),
    ("y ~ ns(x, 4000)", df, "ns(x, 4000)"),
    ("y ~ cr(x, 100000)", df, "cr(x, 100000)"),
    ("y ~ poly(x, 100000)", df, "poly(x, 100000)"),
    ("y ~ I(x * 9^9^9^9)", df, "9^9^9"),
    ("v0 ~ .", wide, "'.'"),
    (f"v0 ~ ({many})^50", wide, "v1 + v2"),
    ("v0 ~ " + " * ".join(wide.columns[1:60]), wide, "v1 * v2"),
    ("y ~ " + ":".join(flags.columns[:14]), flags, "v0:v1"),
    ("y ~ " + "(" * 5000 + "x" + ")" * 5000, df, "nests"),
    ("y ~ I(" + "-" * 3000 + "x)", df, "nested"),
    ("y ~ " + "x + " * 10**6 + "x", df, "characters"),
]
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
for formula, data, culprit in cases:
    try:
        robustlm.fit(formula, data)
    except robustlm.RobustlmError as error:
        assert culprit in str(error), error
    else:
        raise AssertionError(formula)
print(len(cases), "refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_absurd_designs_are_refused_under_a_cap_on_memory_and_time():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120)
    assert run.stdout == "15 refused\n", run.stderr
