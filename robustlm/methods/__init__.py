"""The estimators. A new one is a file, and an entry in METHODS."""

from robustlm.errors import check_choice
from robustlm.methods.adaptive import Adaptive
from robustlm.methods.base import Method
from robustlm.methods.bjl import RobustLoss
from robustlm.methods.catoni import Catoni
from robustlm.methods.geomed import GeometricMedian
from robustlm.methods.huber import Huber
from robustlm.methods.lad import LeastAbsolute
from robustlm.methods.mom import MedianOfMeans
from robustlm.methods.ols import LeastSquares
from robustlm.methods.rgd import RobustDescent

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        Catoni(),
        Adaptive(),
        MedianOfMeans(),
        GeometricMedian(),
        RobustDescent(),
        RobustLoss(),
        LeastSquares(),
        LeastAbsolute(),
        Huber(),
    )
}


def as_method(method: str | Method) -> Method:
    return method if isinstance(method, Method) else METHODS[check_choice("method", method, METHODS)]
