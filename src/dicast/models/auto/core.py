"""The generative half of the default model: what it believes if raters are independent."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dicast.engine.chain import Chain, Schedule, State, sample
from dicast.engine.run import Run
from dicast.models.auto import one_coin
from dicast.models.parts.label_prior import ClassShares
from dicast.models.parts.pooling import TIGHT_POPULATION
from dicast.models.parts.sampling import Recorder
from dicast.models.pooled import Pooled
from dicast.numerics.arrays import Floats
from dicast.posterior import MANY_CLASSES, Posterior, Variable
from dicast.ratings import Ratings

_MATRIX_ENTRIES = 100_000
"""Matrices are learned up to this many entries in all, or up to one for each rating."""


class Core(NamedTuple):
    """Posterior means."""

    labels: Floats  # item x class
    accuracy: Floats  # rater
    confusion: Floats | None  # rater x true class x answer
    shares: Floats
    posterior: Posterior


class MeanRecorder(Recorder):
    """Averages the raters over every sweep, which is steadier than a few stored draws."""

    def __init__(self, ratings: Ratings, schedule: Schedule) -> None:
        super().__init__(ratings, schedule, 1)
        self.sums: dict[str, Any] = dict.fromkeys(("accuracy", "confusion", "shares"), 0.0)

    def store(self, state: State[Any, Any]) -> dict[str, Variable]:
        return {}

    def record(self, state: State[Any, Any]) -> None:
        super().record(state)
        self.sums["accuracy"] += state.raters.accuracy
        self.sums["shares"] += state.raters.label_prior
        if not isinstance(state.raters, one_coin.Raters):
            self.sums["confusion"] += np.exp(state.raters.log_confusion)


def has_matrices(ratings: Ratings) -> bool:
    _, raters, classes = ratings.shape
    return classes <= MANY_CLASSES and raters * classes**2 <= max(_MATRIX_ENTRIES, len(ratings))


def sampler(ratings: Ratings, weights: Floats) -> Chain[Any, Any, Any]:
    if has_matrices(ratings):
        pooled = Pooled(population_variance=TIGHT_POPULATION)
        return replace(pooled._sampler(ratings), weights=weights)
    classes = len(ratings.classes)
    return one_coin.Sampler(classes, ratings.per_rater, weights, ClassShares(classes))


def fit(ratings: Ratings, weights: Floats, run: Run, schedule: Schedule) -> Core:
    recorder = partial(MeanRecorder, ratings, schedule)
    records = sample(sampler(ratings, weights), ratings.blocks, run, schedule, recorder)
    sweeps = schedule.chains * schedule.kept
    accuracy, confusion, shares = (
        np.sum([record.sums[name] for record in records], axis=0) / sweeps
        for name in records[0].sums
    )
    labels = np.concatenate(list(MeanRecorder.mean_labels(records)[0]))
    posterior = MeanRecorder.combine(records)
    return Core(labels, accuracy, confusion if confusion.ndim else None, shares, posterior)
