"""The model `IdBCC`: its settings, its prediction for new items, and its simulation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from dicast._data.posterior import Posterior, Variable
from dicast._data.ratings import Block, PartitionedRatings
from dicast._engine.chain import Schedule
from dicast._engine.run import Run
from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, require_between, require_choice
from dicast._utils.numerics.special import softmax
from dicast._utils.numerics.variates import VariancePrior, draw_rows
from dicast.models._base.model import Asked, OptionalInput, Prediction, Query, average_predictions
from dicast.models._base.pooling import plausible_logits
from dicast.models._base.sampling import Recorder, SampledModel
from dicast.models._base.scenario import Scenario, Simulated
from dicast.models.idbcc.buffet import Concentration, prior_odds
from dicast.models.idbcc.effects import draw_effects
from dicast.models.idbcc.hamiltonian import most_features
from dicast.models.idbcc.recorder import FeatureRecorder
from dicast.models.idbcc.sampler import Sampler, start_items, update_items
from dicast.models.idbcc.state import NONE, Items, Plan, odds_of, tabulate

_MOST_CONCENTRATION = 0.005


@dataclass(frozen=True, kw_only=True)
class IdBCC(SampledModel):
    """Item-dependent Bayesian classifier combination: latent features change the raters' matrices.

        answer ~ softmax(baseline[rater, true] + sum of effects[k, rater, true] over features k)

    An item may have any number of features, from two Indian buffet processes. They make it easier
    (positive) or harder (negative) for each rater in their own way. docs/idbcc.md gives the priors,
    the sampler and the reasons for the defaults.

    Args:
        concentration: The prior mean number of features of each sign that an item has. Zero gives a
            model without features. The default is 0.005 or, with the Hamiltonian move, one over the
            square of the number of items if that is less.
        negative_concentration: The same for negative features, where it is to differ.
        baseline: "pooled" lets raters share what is known of them. "paper" gives every logit a
            centred normal prior with the features' variance.
        class_shares: "learned", or "equal" as in the paper.
        variance_shape: The shape of the inverse-gamma prior of the variance of the effects.
        variance_scale: The scale of that prior.
        births: "exact", or the paper's approximate "taylor", which takes every second sweep.
        interactions: Whether two features together may do more, or less, than their sum.
        interaction_spread: The standard deviation of the centred normal prior of that amount.
        hamiltonian: Whether each sweep begins with a Hamiltonian move. Without it a sweep is much
            quicker, and the chains seldom agree on the features. It is left out with the paper's
            baseline or births, and with interactions.
        warmup: The share of each chain's sweeps that is discarded.

    References:
        Stinson and Kriegeskorte (2025). Nonparametric Bayesian inference of item-level features in
        classifier combination.

    Example:
        >>> import dicast
        >>> ratings = dicast.simulate(items=60, raters=5, classes=2, per_item=4).ratings
        >>> dicast.fit(ratings, model=dicast.models.IdBCC(), sweeps=50).labels.height
        60
    """

    name: ClassVar[str] = "idbcc"
    recorder: ClassVar[type[Recorder]] = FeatureRecorder
    finds_features: ClassVar[bool] = True
    takes: ClassVar[frozenset[OptionalInput]] = frozenset({"features"})

    concentration: float | None = None
    negative_concentration: float | None = None
    baseline: Literal["pooled", "paper"] = "pooled"
    variance_shape: float = 130.0
    variance_scale: float = 39.0
    births: Literal["exact", "taylor"] = "exact"
    interactions: bool = False
    interaction_spread: float = 1.0
    hamiltonian: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("concentration", "negative_concentration"):
            if getattr(self, name) is not None:
                require_between(name, getattr(self, name), 0, 10)
        require_choice("baseline", self.baseline, ("pooled", "paper"))
        require_between("variance_shape", self.variance_shape, 1e-6, 1e9)
        require_between("variance_scale", self.variance_scale, 1e-6, 1e9)
        require_choice("births", self.births, ("exact", "taylor"))
        for name in ("interactions", "hamiltonian"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {value!r}.")
        require_between("interaction_spread", self.interaction_spread, 1e-3, 5)
        if self.interactions and self.births == "taylor":
            raise InputError("The Taylor series leaves out interactions. Set births to exact.")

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
            hamiltonian=False,
        )

    def predict(self, posterior: Posterior, query: Query, run: Run) -> Prediction:
        return predict(posterior.parameters, query, run)

    def simulate(self, scenario: Scenario, rng: Generator) -> Simulated:
        return simulate(scenario, rng)

    def _schedule(self, run: Run) -> Schedule:
        sweeps = 2000 if self.births == "taylor" else 300 if self._uses_hamiltonian() else 600
        return Schedule.of(run, 4, sweeps, self.warmup)

    def _uses_hamiltonian(self) -> bool:
        usual = self.baseline == "pooled" and self.births == "exact" and not self.interactions
        return usual and self.hamiltonian

    def _sampler(self, ratings: PartitionedRatings) -> Sampler:
        positive, negative = self.concentration, self.negative_concentration
        if positive is None:
            items, raters, classes = ratings.shape
            jumps = self._uses_hamiltonian() and most_features(raters, classes) > 0
            positive = min(_MOST_CONCENTRATION, items**-2.0) if jumps else _MOST_CONCENTRATION
        return Sampler(
            *ratings.shape,
            ratings=len(ratings),
            label_prior=self._label_prior(ratings),
            concentration=Concentration(positive, positive if negative is None else negative),
            variance_prior=VariancePrior(self.variance_shape, self.variance_scale),
            pooled=self.baseline == "pooled",
            taylor_births=self.births == "taylor",
            interaction_spread=float(self.interaction_spread * self.interactions),
            hamiltonian=self._uses_hamiltonian(),
        )


_WARMUP, _SWEEPS = 10, 20  # over each item's label and features, for every stored draw


class Draw(NamedTuple):
    baseline: Floats  # rater x true class x answer
    effects: Floats  # feature x rater x true class x answer
    interactions: Floats  # feature x feature x rater, or no rater where there are none
    weight: Floats
    class_shares: Floats


def _draws(parameters: Mapping[str, Variable], query: Query) -> Iterator[Draw]:
    """The stored draws for the query's raters, with the average rater for a new one."""
    values = {name: variable.values for name, variable in parameters.items()}
    first, first_pair = 0, 0
    for number, count in enumerate(values["features"].tolist()):
        baseline, own = values["baseline"][number].astype(np.float64), slice(first, first + count)
        amounts = np.empty((count, count, 0))
        if count and "interactions" in values:
            pairs = values["interactions"][first_pair : first_pair + count**2]
            amounts = query.for_raters(pairs.T).T.reshape(count, count, -1).copy()
        yield Draw(
            query.for_raters(baseline, np.log(softmax(baseline).mean(axis=0))),
            query.for_raters(values["effects"][own].swapaxes(0, 1)).swapaxes(0, 1).copy(),
            amounts,
            values["weight"][own],
            values["class_shares"][number],
        )
        first, first_pair = first + count, first_pair + count**2


def predict(parameters: Mapping[str, Variable], query: Query, run: Run) -> Prediction:
    """Gibbs sample the new items' labels and features under each stored draw of the raters."""

    def predictions(block: Block, asked: Asked, rng: Generator) -> Iterator[Prediction]:
        for draw in _draws(parameters, query):
            features, lookups = len(draw.weight), (_WARMUP + _SWEEPS) * len(block.rater)
            odds = odds_of(draw.baseline), odds_of(draw.effects)
            tables = tabulate(*odds, draw.weight, lookups, draw.interactions)
            items = start_items(rng, block, len(draw.class_shares), features)
            log_prior = query.log_prior(block, np.log(draw.class_shares))
            for sweep in range(-_WARMUP, _SWEEPS):
                paired = sweep % features if features else NONE
                plan = Plan(prior_odds(draw.weight), np.full(features, NONE), paired)
                update_items(rng, tables, plan, block, log_prior, items)
                if sweep >= 0:
                    yield Prediction(items.label_probabilities, _answers(draw, items, asked))

    return average_predictions(
        predictions, len(parameters["features"].values) * _SWEEPS, query, run
    )


def _answers(draw: Draw, items: Items, asked: Asked) -> Floats:
    """The probability of each answer, given the items' present labels and features."""
    has, label = items.membership[asked.item].astype(np.float64), items.labels[asked.item]
    logits = draw.baseline[asked.rater, label]
    logits += np.einsum("nk,knj->nj", has, draw.effects[:, asked.rater, label])
    if draw.interactions.size:
        amounts = np.einsum("nk,no,kon->n", has, has, draw.interactions[:, :, asked.rater]) / 2
        logits[np.arange(len(label)), label] += amounts
    return softmax(logits)


_SHARES = (0.1, 0.3)  # the range of the share of items that have a simulated feature


def simulate(scenario: Scenario, rng: Generator) -> Simulated:
    """Generate ratings with features that alternate in sign, starting with a negative one.

    The paper's priors give raters at chance level and, mostly, no feature at all, so the raters'
    accuracy, the number of features and their strength are settings instead.
    """
    baseline = plausible_logits(rng, scenario)
    positive = np.arange(scenario.latent_features) % 2 == 1
    effects = draw_effects(rng, positive, scenario.raters, scenario.classes, scenario.strength**2)
    membership = rng.random((scenario.items, len(positive))) < rng.uniform(*_SHARES, len(positive))
    truth, item, rater = assignment = scenario.assign(rng)
    logits = baseline[rater, truth[item]]
    for has, matrices in zip(membership.T, effects, strict=True):
        logits += has[item, None] * matrices[rater, truth[item]]
    made = scenario.with_answers(assignment, draw_rows(rng, softmax(logits)))
    return made._replace(positive=positive, membership=membership)
