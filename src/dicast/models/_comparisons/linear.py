"""The normal equations of the scores, solved by conjugate gradients at any size."""

from typing import NamedTuple

import numpy as np

from dicast._utils.arrays import Codes, Floats
from dicast._utils.compile import compiled

_TOLERANCE, _MOST_STEPS = 1e-9, 2000


class Edges(NamedTuple):
    """The rows of a design matrix whose columns are the contestants and then the controls."""

    first: Codes
    second: Codes
    controls: Floats

    def differences(self, coefficients: Floats) -> Floats:
        effects = coefficients[len(coefficients) - self.controls.shape[1] :]
        gaps = coefficients[self.first] - coefficients[self.second]
        return np.asarray(gaps + self.controls @ effects if len(effects) else gaps)


def solve(
    edges: Edges, weight: Floats, pull: Floats, prior: Floats, prior_pull: Floats, start: Floats
) -> Floats:
    """The x for which `(X' diag(weight) X + diag(prior)) x = X' pull + prior_pull`."""
    size = len(prior) - edges.controls.shape[1]

    def to_columns(values: Floats, sign: int, controls: Floats) -> Floats:
        both = np.bincount(edges.first, values, size) + sign * np.bincount(
            edges.second, values, size
        )
        return np.append(both, values @ controls)

    diagonal = prior + to_columns(weight, 1, np.square(edges.controls))
    x, residual = start.copy(), prior_pull + to_columns(pull, -1, edges.controls)
    _conjugate_gradients(edges, weight, prior, diagonal, x, residual, np.empty((2, len(x))))
    return x


@compiled
def _conjugate_gradients(
    edges: Edges,
    weight: Floats,
    prior: Floats,
    diagonal: Floats,
    x: Floats,
    residual: Floats,
    work: Floats,
) -> None:
    """Move `x` to the solution. The `residual` starts as the right-hand side."""
    direction, image, size, old = work[0], work[1], len(x) - edges.controls.shape[1], 0.0
    for at in range(len(x)):
        direction[at] = x[at]
    for step in range(_MOST_STEPS):
        for at in range(len(x)):
            image[at] = prior[at] * direction[at]
        for edge in range(len(weight)):
            value = direction[edges.first[edge]] - direction[edges.second[edge]]
            for column in range(edges.controls.shape[1]):
                value += edges.controls[edge, column] * direction[size + column]
            value *= weight[edge]
            image[edges.first[edge]] += value
            image[edges.second[edge]] -= value
            for column in range(edges.controls.shape[1]):
                image[size + column] += edges.controls[edge, column] * value
        curvature, new = 0.0, 0.0
        for at in range(len(x)):
            curvature += direction[at] * image[at]
        length = old / curvature if step else 1.0  # the first step only finds the start's residual
        for at in range(len(x)):
            x[at] += length * direction[at] if step else 0.0
            residual[at] -= length * image[at]
            new += residual[at] ** 2 / diagonal[at]
        if not new > _TOLERANCE * len(x):
            return
        for at in range(len(x)):
            direction[at] = residual[at] / diagonal[at] + (
                new / old * direction[at] if step else 0.0
            )
        old = new
