"""What a fitting route returns: moments, quantiles, draws and linear combinations."""

from bayesglm.linalg.arrow import ArrowCovariance, Partition
from bayesglm.linalg.levels import ChainedLevels, IndependentLevels
from bayesglm.posterior.arrow import ArrowGaussian, CornishFisher
from bayesglm.posterior.crossings import Crossings
from bayesglm.posterior.draws import Draws
from bayesglm.posterior.factored import Factor, Factored
from bayesglm.posterior.gaussian import Gaussian, Skew
from bayesglm.posterior.grid import Grid
from bayesglm.posterior.independent import Independent
from bayesglm.posterior.lifted import Lifted, RowSpace
from bayesglm.posterior.linear import GivenSigma, LinearPosterior
from bayesglm.posterior.mixture import Mixture
from bayesglm.posterior.peaks import Peaks
from bayesglm.posterior.pinned import Pinned
from bayesglm.posterior.selection import Selection

# What a saved file may hold of a posterior. Each is a dataclass that declares its `schema`.
SAVED = (
    ArrowGaussian, ArrowCovariance, CornishFisher, ChainedLevels, IndependentLevels, Partition,
    Crossings,
    Draws,
    Factor, Factored,
    Gaussian, Skew,
    Grid,
    Independent,
    Lifted, RowSpace,
    GivenSigma, LinearPosterior,
    Mixture,
    Peaks,
    Pinned,
    Selection,
)  # fmt: skip
