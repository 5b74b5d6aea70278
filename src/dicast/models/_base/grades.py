"""How far a rater's grades are from the true ones, which accuracy does not say."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from dicast._data.columns import Name
from dicast._data.posterior import INTERVAL, GradeErrors
from dicast._io.matching import as_numbers
from dicast._utils.arrays import Floats


def grade_values(classes: Sequence[Name]) -> Floats:
    """The classes' values, or their ranks from one if they are not numbers."""
    return np.asarray(as_numbers(classes) or np.arange(1.0, len(classes) + 1))


def excess_distance(classes: int) -> Floats:
    """True grade x answer: how many grades a mistake is beyond a near miss."""
    grades = np.arange(classes, dtype=np.float64)
    return np.asarray(np.maximum(np.abs(grades[:, None] - grades) - 1, 0))


def grade_errors(counts: np.ndarray, values: Floats, rng: Generator) -> GradeErrors:
    """From rater x true class x answer x draw, with one more rating spread over the entries."""
    weights = np.moveaxis(rng.standard_gamma(counts + 1 / len(values) ** 2), -1, 1)
    joint = weights / np.maximum(weights.sum(axis=(-2, -1), keepdims=True), 1e-300)
    true, given, error = joint.sum(axis=-1), joint.sum(axis=-2), values - values[:, None]
    truth, answer = (values - (shares @ values)[..., None] for shares in (true, given))
    covariance = np.einsum("...ta,...t,...a->...", joint, truth, answer)
    variances = (true * truth**2).sum(axis=-1) * (given * answer**2).sum(axis=-1)
    draws = (
        (joint * error).sum(axis=(-2, -1)),
        (joint * np.abs(error)).sum(axis=(-2, -1)),
        covariance / np.sqrt(variances + 1e-18),
    )
    return GradeErrors(*np.quantile(draws, (0.5, *INTERVAL), axis=-1).swapaxes(0, 1))
