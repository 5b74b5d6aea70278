"""The networks' weights, and the sums that are the same in NumPy and in JAX."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

Array = Any
"""NumPy's or JAX's. Code that takes either lets a stored fit predict without JAX."""
Arrays = Mapping[str, Array]

INPUT_LENGTH = 4.0
"""Of a typical item's features once scaled, so that priors and rates suit any number of columns."""


class Part(NamedTuple):
    """An array of weights, with centred normal distributions for its start and its prior."""

    axes: tuple[str, ...]
    start: float  # standard deviations, like the next
    prior: float
    pace: float = 1.0  # times the learning rate


Parts = Mapping[str, Part]


def logit_part(*axes: str, prior: float) -> Part:
    """Weights that are added to logits as they are, and so have further to go than the rest."""
    return Part(axes, 0.0, prior, pace=5.0)


def hidden_parts(name: str, units: str, prior: float) -> Parts:
    """A layer of rectified `units` over the features."""
    return {
        f"{name}_input": Part(("net_input", units), 1 / INPUT_LENGTH, prior),
        f"{name}_offset": Part((units,), 0.0, 1.0),
    }


def hidden(weights: Arrays, name: str, inputs: Array) -> Array:
    return rectified(inputs @ weights[f"{name}_input"] + weights[f"{name}_offset"])


def rectified(values: Array) -> Array:
    return values * (values > 0)


def first_weights(parts: Parts, sizes: Mapping[str, int], rng: Generator) -> dict[str, Array]:
    return {
        name: rng.normal(0, part.start, [sizes[axis] for axis in part.axes]).astype(np.float32)
        for name, part in parts.items()
    }


def near_identity(skill: Array, classes: int) -> Array:
    """True class x answer logits for each `skill`. One of zero is right nine times in ten."""
    lead = math.log(9 * max(classes - 1, 1))
    return (lead + skill[..., None, None]) * np.eye(classes, dtype=np.float32)
