"""The curves that a formula can name. A new one is a subclass of `CurveBasis`, and a line here."""

from bayesglm.data.formula.bases import CurveBasis, Smooth
from bayesglm.data.formula.kernel_bases import HilbertBasis, RadialBasis
from bayesglm.data.formula.tensors import TensorInteraction, TensorSmooth

BASES: dict[str, type[CurveBasis]] = {
    "s": Smooth,
    "te": TensorSmooth,
    "ti": TensorInteraction,
    "gp": HilbertBasis,
    "rbf": RadialBasis,
}
