"""Accuracy, log loss and calibration error."""

from typing import NamedTuple

import numpy as np

from dicast.numerics.arrays import Codes, Floats
from dicast.ratings import UNKNOWN

_FLOOR = 1e-6
_BINS = 10


class Scores(NamedTuple):
    accuracy: float  # a tie between k classes, the true one among them, counts 1 / k
    log_loss: float  # in nats, with probabilities floored
    calibration_error: float  # between confidence and accuracy, over bins of equal width


def score(probabilities: Floats, truth: Codes) -> Scores:
    """Scores of items x classes `probabilities`, over the items whose truth is known."""
    known = truth != UNKNOWN
    probabilities, truth = probabilities[known], truth[known]
    rows = np.arange(len(truth))
    confidence = probabilities.max(axis=1)
    tied = probabilities == confidence[:, None]
    right = tied[rows, truth] / tied.sum(axis=1)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return Scores(
        float(right.mean()),
        float(-np.log(np.maximum(probabilities[rows, truth], _FLOOR)).mean()),
        float(np.abs(np.bincount(bins, confidence - right)).sum() / len(truth)),
    )
