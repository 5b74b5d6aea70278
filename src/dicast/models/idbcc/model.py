"""idBCC's settings, and its face as a `Model`."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal, Self

from numpy.random import Generator

from dicast.engine.chain import Schedule, sample
from dicast.engine.run import Run
from dicast.errors import InputError, counted, require_between, require_choice
from dicast.models.base import Model, Scenario, Simulated
from dicast.models.idbcc import prediction, simulation
from dicast.models.idbcc.buffet import Concentration
from dicast.models.idbcc.recorder import Recorder, combine
from dicast.models.idbcc.sampler import Sampler
from dicast.models.label_prior import ClassShares
from dicast.numerics.arrays import Codes, Floats
from dicast.numerics.variates import VariancePrior
from dicast.posterior import Posterior
from dicast.ratings import Ratings

MOST_CONFUSION_ENTRIES = 10_000_000
"""Raters x classes x classes. A chain holds some twenty arrays of this size."""


@dataclass(frozen=True, kw_only=True)
class IdBCC(Model):
    """Item-dependent Bayesian classifier combination (Stinson and Kriegeskorte, 2025).

    Each rater has a confusion matrix. Each item may have any number of latent features, which make
    it easier (positive) or harder (negative) for each rater in their own way. docs/idbcc.md gives
    the model, the sampler and the reasons for the defaults.

    Args:
        concentration: The prior mean number of features of each sign that an item has. Zero gives
            a model without features.
        negative_concentration: The same for negative features, where it is to differ.
        baseline: "pooled" lets raters share what is known of them. "paper" gives every logit a
            centred normal prior with the features' variance.
        class_shares: "learned", or "equal" as in the paper.
        variance_shape: The shape of the inverse-gamma prior of the variance of the effects.
        variance_scale: The scale of that prior.
        births: "exact", or the paper's approximate "taylor", which takes every second sweep.
        warmup: The share of each chain's sweeps that is discarded.
    """

    name: ClassVar[str] = "idbcc"

    concentration: float = 0.005
    negative_concentration: float | None = None
    baseline: Literal["pooled", "paper"] = "pooled"
    class_shares: Literal["learned", "equal"] = "learned"
    variance_shape: float = 130.0
    variance_scale: float = 39.0
    births: Literal["exact", "taylor"] = "exact"
    warmup: float = 0.4

    def __post_init__(self) -> None:
        require_between("concentration", self.concentration, 0, 10)
        if self.negative_concentration is not None:
            require_between("negative_concentration", self.negative_concentration, 0, 10)
        require_choice("baseline", self.baseline, ("pooled", "paper"))
        require_choice("class_shares", self.class_shares, ("learned", "equal"))
        require_between("variance_shape", self.variance_shape, 1e-6, 1e9)
        require_between("variance_scale", self.variance_scale, 1e-6, 1e9)
        require_choice("births", self.births, ("exact", "taylor"))
        require_between("warmup", self.warmup, 0, 0.99)

    @classmethod
    def paper(cls) -> Self:
        """The settings of section 5 of the paper. It ran one chain."""
        return cls(
            concentration=0.01,
            baseline="paper",
            class_shares="equal",
            variance_shape=1e-3,
            variance_scale=1e-3,
            births="taylor",
            warmup=0.1,
        )

    def sweeps(self, run: Run) -> int:
        return self._schedule(run).sweeps

    def fit(self, ratings: Ratings, run: Run) -> Posterior:
        _, raters, classes = ratings.shape
        if raters * classes**2 > MOST_CONFUSION_ENTRIES:
            raise InputError(
                f"idBCC keeps a confusion matrix for each rater, and {counted(raters, 'rater')} "
                f"with {classes:,} classes would need more than its limit of "
                f"{MOST_CONFUSION_ENTRIES:,} entries. Merge classes, or use the model majority."
            )
        schedule = self._schedule(run)
        recorder = partial(Recorder, ratings, schedule)
        records = sample(self._sampler(ratings), ratings.blocks, run, schedule, recorder)
        return combine(records, ratings)

    def predict(self, posterior: Posterior, ratings: Ratings, known: Codes, run: Run) -> Floats:
        return prediction.predict(prediction.unpack(posterior.parameters), ratings, known, run)

    def simulate(self, scenario: Scenario, rng: Generator) -> Simulated:
        return simulation.simulate(scenario, rng)

    def _schedule(self, run: Run) -> Schedule:
        return Schedule.of(run, 4, 2000 if self.births == "taylor" else 600, self.warmup)

    def _sampler(self, ratings: Ratings) -> Sampler:
        negative = self.negative_concentration
        return Sampler(
            *ratings.shape,
            ratings=len(ratings),
            label_prior=ClassShares(len(ratings.classes), self.class_shares == "learned"),
            concentration=Concentration(
                self.concentration, self.concentration if negative is None else negative
            ),
            variance_prior=VariancePrior(self.variance_shape, self.variance_scale),
            pooled=self.baseline == "pooled",
            taylor_births=self.births == "taylor",
        )
