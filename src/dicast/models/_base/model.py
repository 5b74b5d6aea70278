"""The interface of a rater model: `Model`, and the types that its `predict` takes and returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from dicast._data.posterior import Posterior
from dicast._data.ratings import BaseRatings, Block, PartitionedRatings, Ratings
from dicast._engine.run import Run
from dicast._engine.threads import Tick, run_jobs
from dicast._utils.arrays import Codes, Floats
from dicast._utils.errors import InputError, counted
from dicast.models._base.scenario import Scenario, Simulated


class Asked(NamedTuple):
    """Pairs of an item and a rater whose answer is wanted, sorted by item."""

    item: Codes
    rater: Codes

    def within(self, block: Block) -> "Asked":
        rows = slice(*np.searchsorted(self.item, [block.first, block.first + len(block.gold)]))
        return Asked(self.item[rows] - np.int32(block.first), self.rater[rows])


class Query(NamedTuple):
    """Ratings that a fit is applied to, without learning from them."""

    ratings: Ratings
    known: Codes  # each of their raters' code in the fit, or -1 for a new one
    asked: Asked = Asked(np.empty(0, np.int32), np.empty(0, np.int32))
    prior: Floats | None = None  # item x class: the prior given features, or a row of NaN

    def log_prior(self, block: Block, default: Floats) -> Floats:
        """Log priors: a row for each of the block's items, or the `default` row for them all."""
        if self.prior is None:
            return default[None]
        own = self.prior[block.first : block.first + len(block.gold)]
        return np.where(np.isnan(own), default, np.log(np.maximum(own, 1e-300)))

    def for_raters(self, values: np.ndarray, average: np.ndarray | None = None) -> Floats:
        """A fit's `values` (rater x ...) for the query's raters. An unseen one gets `average`."""
        average = values.mean(axis=0) if average is None else average
        return np.concatenate([values, average[None]], dtype=np.float64)[self.known]


class Prediction(NamedTuple):
    labels: Floats  # item x class
    answers: Floats  # asked pair x class


Predictor = Callable[[Block, Asked, Generator], Iterator[Prediction]]


def average_predictions(predictor: Predictor, count: int, query: Query, run: Run) -> Prediction:
    """The mean of the `count` predictions that `predictor` makes for each block."""

    def job(index: int, block: Block, tick: Tick) -> Prediction:
        asked, classes = query.asked.within(block), len(query.ratings.classes)
        mean = Prediction(*(np.zeros((len(rows), classes)) for rows in (block.gold, asked.item)))
        for prediction in predictor(block, asked, run.stream(0, 0, index)):
            for total, part in zip(mean, prediction, strict=True):
                total += part
            tick()
        return Prediction._make(total / count for total in mean)

    jobs = [partial(job, *pair) for pair in enumerate(query.ratings.blocks)]
    parts = run_jobs(jobs, run, "Predicting", len(jobs) * count)
    return Prediction._make(np.concatenate(column) for column in zip(*parts, strict=True))


def with_even_mistakes(labels: Floats, asked: Asked, right: Floats) -> Prediction:
    """Predict the answers of raters whose mistakes are uniform over the wrong classes.

    `right` is each asked pair's probability of a right answer: a column for each true class, or
    one.
    """
    truth = labels[asked.item]
    missed = truth * (1 - right)
    others = (missed.sum(axis=1, keepdims=True) - missed) / max(labels.shape[1] - 1, 1)
    return Prediction(labels, truth * right + others)


OptionalInput = Literal["families", "features", "order", "probabilities"]
"""What may come with the ratings, and what only some models can use."""

MOST_CONFUSION_ENTRIES = 10_000_000
"""Raters x classes x classes. A chain holds up to some twenty arrays of this size."""


@dataclass(frozen=True)
class Model(ABC):
    """The base of all rater models: a frozen dataclass whose fields are the model's settings.

    Its methods work on integer codes, and `dicast.fit` is the way to call them. docs/extending.md
    shows how to write a subclass.

    Example:
        >>> import dicast
        >>> dicast.models.DawidSkene(smoothing=1.0).settings()
        {'tolerance': 1e-08, 'smoothing': 1.0}
    """

    name: ClassVar[str]
    keeps_confusions: ClassVar[bool] = True  # and so is limited by MOST_CONFUSION_ENTRIES
    specialised: ClassVar[bool] = False  # True if ordinary ratings may fail its `check`
    needs_features: ClassVar[bool] = False
    finds_features: ClassVar[bool] = False  # latent ones, which the items' columns may explain
    takes: ClassVar[frozenset[OptionalInput]] = frozenset()

    @abstractmethod
    def fit(self, ratings: Ratings, run: Run) -> Posterior:
        """Learn from `ratings`, which passed `check`, taking their gold labels as true."""

    @abstractmethod
    def predict(self, posterior: Posterior, query: Query, run: Run) -> Prediction:
        """Apply a fit to ratings, without learning from them."""

    def check(self, ratings: Ratings) -> None:
        """Refuse ratings that the model cannot take, before any work is done."""
        self._check_size(ratings)

    def _check_size(self, ratings: BaseRatings) -> None:
        _, raters, classes = ratings.shape
        if self._confusion_entries(raters, classes) > MOST_CONFUSION_ENTRIES:
            raise InputError(
                f"The model {self.name} keeps confusion matrices, and {counted(raters, 'rater')} "
                f"with {classes:,} classes would need more than its limit of "
                f"{MOST_CONFUSION_ENTRIES:,} entries. Merge classes, or use glad, bwa or majority."
            )

    def _confusion_entries(self, raters: int, classes: int) -> int:
        return raters * classes**2 * self.keeps_confusions

    def settings(self) -> dict[str, Any]:
        """The settings as values that JSON can hold."""
        return {name: np.asarray(value).tolist() for name, value in asdict(self).items()}

    def sweeps(self, run: Run) -> int | None:
        """The most sweeps or iterations in `run`, or None for a model that makes none."""
        return None

    @classmethod
    def paper(cls) -> Self:
        """The model with the settings that the idBCC paper used."""
        return cls()

    @classmethod
    def simulates(cls) -> bool:
        return cls.simulate is not Model.simulate

    def simulate(self, scenario: Scenario, rng: Generator) -> Simulated:
        """Draw ratings from the model's prior, if it has one over the raters' answers."""
        raise InputError(
            f"The model {self.name} has no prior over raters' answers, so it does not generate "
            "ratings. Simulate from another, such as ibcc or idbcc."
        )


class PartitionedModel(Model):
    """A model that sees its ratings only through their partitions, so they may be sharded."""

    @abstractmethod
    def fit(self, ratings: PartitionedRatings, run: Run) -> Posterior: ...
