"""The interface between samplers and densities, whose parameters have no bounds.

A density is an object with methods named like the first six functions here. It needs only those
that its samplers call. A named tuple of arrays runs compiled, and any other object as Python.
G is the metric, and dG[k] is its derivative by parameter k.
"""

from typing import Any, TypeAlias

import numpy as np

from dicast._utils.arrays import Floats
from dicast._utils.compile import compiled_for, dispatched

Density: TypeAlias = Any


@dispatched
def value(density: Density, position: Floats) -> float:
    """The log density. It may be infinite or NaN, but nothing may be raised."""
    return density.value(position)  # type: ignore[no-any-return]


@dispatched
def value_and_gradient(density: Density, position: Floats) -> tuple[float, Floats]:
    return density.value_and_gradient(position)  # type: ignore[no-any-return]


@dispatched
def metric(density: Density, position: Floats) -> Floats:
    return density.metric(position)  # type: ignore[no-any-return]


@dispatched
def metric_derivatives(density: Density, position: Floats) -> Floats:
    """dG, in any form that the next two functions can use."""
    return density.metric_derivatives(position)  # type: ignore[no-any-return]


@dispatched
def metric_traces(density: Density, derivatives: Floats, inverse: Floats) -> tuple[Floats, Floats]:
    """Given G's inverse: trace(inverse @ dG[k]) for each k, and the sum of dG[k] @ inverse[k]."""
    return density.metric_traces(derivatives, inverse)  # type: ignore[no-any-return]


@dispatched
def metric_quadratic_forms(density: Density, derivatives: Floats, vector: Floats) -> Floats:
    """vector @ dG[k] @ vector, for each k."""
    return density.metric_quadratic_forms(derivatives, vector)  # type: ignore[no-any-return]


def rescaled(density: Density, scales: Floats) -> Density:
    """The same density with each parameter's scale, which its finite differences may need."""
    return density.rescaled(scales) if hasattr(density, "rescaled") else density


def is_compiled(density: Density) -> bool:
    return compiled_for(_values, density) is not _values


# Python reaches a density through the following, which compile it if it can be compiled.


def values_at(density: Density, positions: Floats) -> Floats:
    """The log density at each row, and minus infinity where it is not finite."""
    positions = np.array(positions, float, order="C")
    with np.errstate(all="ignore"):
        if hasattr(density, "values_of_rows"):  # for a density whose every call is costly
            values = density.values_of_rows(positions)
        else:
            values = compiled_for(_values, density)(density, positions)
    return np.where(np.isfinite(values), values, -np.inf)


def gradient_at(density: Density, position: Floats) -> tuple[float, Floats]:
    """The log density and its gradient; the former is minus infinity unless both are finite."""
    with np.errstate(all="ignore"):
        result, gradient = compiled_for(_gradient, density)(density, np.array(position, float))
    return result if np.isfinite(result + gradient.sum()) else -np.inf, gradient


def metric_at(density: Density, position: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return compiled_for(_metric, density)(density, np.array(position, float))


def _values(density: Density, positions: Floats) -> Floats:
    values = np.empty(len(positions))
    for row in range(len(positions)):
        values[row] = value(density, positions[row])
    return values


def _gradient(density: Density, position: Floats) -> tuple[float, Floats]:
    return value_and_gradient(density, position)


def _metric(density: Density, position: Floats) -> Floats:
    return metric(density, position)
