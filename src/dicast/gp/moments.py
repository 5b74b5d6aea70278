"""Class probabilities from the means of a classifier's draws, at new rows and at rows left out.

Each row gives each class's logit a normal pseudo-observation, with the mean curvature as its
precision. Regression on those gives back the posterior mean of the logits exactly, whatever the
curvature, and their variance as Laplace's approximation does. It also has a closed form for
leaving a row out, which draws do not.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dicast.gp.fields.points import Points
from dicast.gp.kernels import Pairs
from dicast.numerics.arrays import Floats
from dicast.numerics.special import softmax

_SHARE = 0.5  # of a latent value's prior variance, that a logit has: see `Categorical`
_NODES = 64
_ROWS_AT_ONCE = 5000


class Moments(NamedTuple):
    """Means over a stretch of a chain."""

    logs: Floats  # the hyperparameters
    weights: Floats  # row x class: the curvature
    pull: Floats  # row x class: the pseudo-observation times its precision

    @classmethod
    def at(cls, logs: Floats, log_probabilities: Floats, labels: np.ndarray) -> "Moments":
        """Of one draw; `finished` completes their mean."""
        raise NotImplementedError
