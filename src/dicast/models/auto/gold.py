"""Draws the regression's coefficients given any random gold, and checks the fit on that gold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.columns import Name
from dicast._data.findings import GoldForecast
from dicast._data.posterior import FEW, GoldCheck
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._data.sharded_column import take_rows
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import counted, quoted
from dicast._utils.numerics.special import softmax
from dicast.models.auto import laplace, storage
from dicast.models.auto.answers import Answers, columns_of
from dicast.models.auto.groups import Given, GroupTerms
from dicast.models.auto.raters import RatersFit
from dicast.models.auto.regression import DRAWS, Classifier, Constants, Prior, coefficient_counts

_FITTED_RATERS = 100  # those with the most gold; the others' coefficients keep their prior
_OTHER_COEFFICIENTS = 1000  # at most; further raters share them in turn
_DESIGN_ENTRIES = 4_000_000  # past this, a random part of the gold is used
_LEAST_GOLD, _FORECAST_ITEMS = 100, 400
_MANY_MISSES = 0.25


class Learned(NamedTuple):
    classifier: Classifier
    check: GoldCheck
    forecast: list[GoldForecast]
    warnings: list[str]


def sample_of(
    few: Ratings, classifier: Classifier, factors: Floats | None, fitted: Integers
) -> tuple[laplace.Sample, Floats]:
    """A `few` weighted items for the regression, with the `fitted` raters; and their votes."""
    answers = Answers.of(classifier.sparse, few)
    predictors = classifier.predictors(answers, factors)
    truth = columns_of(answers.candidates, np.arange(len(few.items)), few.gold)
    design = classifier.design(answers, predictors, fitted)
    return laplace.Sample(predictors.offset, design, truth), answers.votes


def learn_from_gold(
    ratings: PartitionedRatings,
    raters: RatersFit,
    classifier: Classifier,
    constants: Constants,
    factors: Floats | None,
    terms: GroupTerms | None,
    rng: Generator,
) -> Learned:
    """The classifier with its coefficients, its check on left-out gold, and the worth of more."""
    _, count, classes = raters.weighted.shape
    sizes = coefficient_counts(classes, min(count, _FITTED_RATERS))
    columns = FEW + 1 if classifier.sparse else classes
    width = int(sizes.sum()) + (terms.size if terms else 0)
    most = max(_DESIGN_ENTRIES // (width * columns), _LEAST_GOLD)
    chosen = np.sort(rng.permutation(ratings.random_gold)[:most])
    order = np.argsort(-raters.weighted.take_items(chosen).per_rater, kind="stable")
    fitted = order[: sizes[-1]]

    def sample_at(items: Integers) -> tuple[laplace.Sample, Floats]:
        few = raters.weighted.take_items(items).with_item_columns(gold=ratings.gold[items])
        return sample_of(few, classifier, None if factors is None else factors[items], fitted)

    def with_terms(sample: laplace.Sample, items: Integers) -> laplace.Sample:
        return sample if terms is None else terms.extend(sample, items)

    gold = with_terms(sample_at(chosen)[0], chosen)
    usual = constants.prior(raters.dependence, classes, len(fitted))
    prior = usual.with_experts(len(fitted), classifier.consensus.rater_scale)
    if terms is not None:
        prior, bias = terms.prior(prior, len(usual.weights), gold, chosen)
    posterior = laplace.Mixture.given(gold, prior)
    draws, component = posterior.draw(DRAWS, rng)
    own, size = draws[:, : sizes.sum()], int(sizes.sum())
    sd = prior.sds[component, size - len(fitted) : size].min(axis=1, keepdims=True)  # of no expert
    classifier = _with_coefficients(classifier, own, sd, order, len(fitted), rng)
    if terms is not None:
        shifts = terms.shifts(draws[:, size:], bias[component], rng)
        for items in terms.further_gold(ratings.random_gold, chosen):
            logits = sample_at(items)[0].logits(own).transpose(1, 2, 0)
            given = Given(items, ratings.gold[items], logits)
            terms.redraw(shifts, given, draws[:, size:], bias[component], rng)
        classifier = classifier._replace(shifts=shifts)

    shuffled = gold.take(rng.permutation(len(chosen)))
    left_out = laplace.left_out_probabilities(shuffled, prior, posterior, rng)
    check = GoldCheck(left_out.max(axis=1), left_out.argmax(axis=1) == shuffled.truth)

    known, forecast = ratings.gold_items, []
    if unknown := len(ratings.items) - len(known):
        some = np.sort(rng.choice(unknown, min(unknown, _FORECAST_ITEMS, most), replace=False))
        some += np.searchsorted(known - np.arange(len(known)), some, "right")  # skips the gold
        sample, votes = sample_at(some)
        forecast = laplace.forecast(with_terms(sample, some), votes, posterior, unknown, rng)
    names = take_rows(ratings.items, chosen)
    return Learned(classifier, check, forecast, _gold_warnings(gold, prior, names, rng))


def _with_coefficients(
    classifier: Classifier,
    draws: Floats,
    sd: Floats,
    raters: Integers,
    fitted: int,
    rng: Generator,
) -> Classifier:
    """The `draws` end with the first `fitted` of the `raters`. The others have each draw's `sd`."""
    size, others = draws.shape[1], np.sort(raters[fitted:])
    shared = min(len(others), _OTHER_COEFFICIENTS)
    noise = rng.standard_normal((DRAWS // 2, shared + storage.UNSEEN_COEFFICIENTS))
    draws = np.hstack([draws, sd * np.concatenate([noise, -noise])]).astype(np.float32)  # as stored
    row = np.empty(len(raters), np.int32)
    row[raters[:fitted]] = np.arange(size - fitted, size)
    row[others] = size + np.arange(len(others)) % max(shared, 1)
    return classifier._replace(
        coefficients=np.ascontiguousarray(draws.T, np.float64), rater_row=row
    )


def _gold_warnings(
    sample: laplace.Sample, prior: Prior, names: Sequence[Name], rng: Generator
) -> list[str]:
    """A warning if random gold contradicts the consensus more often than the prior allows.

    This is a prior predictive check. Where very many items are missed, less surprise is enough.
    """
    if not names:
        return []
    consensus, rows = softmax(sample.offset), np.arange(len(names))
    confidence = consensus.max(axis=1)
    missed = consensus[rows, sample.truth] < confidence
    draws, _ = laplace.Mixture.given(sample.take(rows[:0]), prior).draw(DRAWS, rng)
    count, label = int(missed.sum()), consensus.argmax(axis=1)
    right = (softmax(sample.offset + sample.design @ draw)[rows, label] for draw in draws)
    expected = np.array([(rng.random(len(rows)) > chances).sum() for chances in right])
    if np.mean(expected >= count) > (0.2 if count >= _MANY_MISSES * len(names) else 0.05):
        return []
    worst = np.flatnonzero(missed)[np.argsort(-confidence[missed], kind="stable")]
    return [
        f"The gold contradicts the raters' consensus on {count:,} of {counted(len(names), 'item')},"
        f" such as {quoted((names[index] for index in worst[:3]), 3)}. Either the raters share "
        "mistakes, or the gold is wrong or answers another question. The fit trusts the gold."
    ]
