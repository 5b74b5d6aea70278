"""The two Indian buffet processes (IBP): the features' weights, births and deaths.

Each feature keeps its weight, the probability that an item has it. A feature that some item has
then carries the prior density `concentration / weight` times the memberships' probability. Items
are independent but for one constraint: together they may not leave a feature empty. Two moves
respect that exactly.

**Memberships.** Give each member of a feature an auxiliary standard exponential *arrival* time, and
*pin* the earliest. Given the pinned item and its arrival, that item stays a member, and every other
is one independently, with its prior odds multiplied by `exp(-arrival)`.

**Births and deaths.** Each sweep has one *candidate*: an old feature that may die, or a new one
with a proposed weight and effects from their prior. The update of the items sums out its
memberships, so a Metropolis-Hastings test can accept or reject the whole feature.

The IBP is from Griffiths and Ghahramani (2011), "The Indian buffet process: an introduction and
review", Journal of Machine Learning Research 12.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.ratings import Block
from dicast._utils.arrays import Flags, Floats, Integers
from dicast._utils.numerics.variates import accept, draw_rows
from dicast.models.idbcc.counts import Counts
from dicast.models.idbcc.effects import draw_effects
from dicast.models.idbcc.state import NONE, Features, Items, Plan, Raters


class Concentration(NamedTuple):
    """The expected number of features of each sign that an item has, before any rating is seen."""

    positive: float
    negative: float

    def of(self, positive: bool) -> float:
        return self.positive if positive else self.negative


def serial_of(sweep: int, items: int, item: Integers | int, positive: Flags | bool) -> Integers:
    """The id of a feature born in `sweep`. Blocks can compute it without communicating.

    The `item` is -1 for a jump's feature and `items` for a candidate, which is then the last.
    """
    return np.atleast_1d(2 * (sweep * (items + 2) + np.asarray(item, np.int64) + 1) + positive)


def new_features(
    rng: Generator, serial: Integers, shape: tuple[int, ...], variance: float
) -> Features:
    """Features that no item has yet, with effects of the baseline's `shape` from their prior."""
    positive = serial % 2 == 1
    effects = draw_effects(rng, positive, shape[0], shape[1], variance)
    count = len(serial)
    no_interactions = np.empty((count, count, 0))
    return Features(
        serial, positive, np.zeros(count), np.zeros_like(serial), effects, no_interactions
    )


def prior_odds(weight: Floats) -> Floats:
    return weight / (1 - weight)


def clip_weight(weight: Floats) -> Floats:
    """Weights kept from rounding to zero or one."""
    return np.minimum(np.maximum(weight, 1e-300), 1 - 1e-16)


def plan_memberships(rng: Generator, features: Features, counts: Counts) -> Plan:
    """The plan of a sweep with no birth or death."""
    count = len(features.serial)
    paired = int(rng.integers(count)) if count else NONE
    return Plan(prior_odds(features.weight) * np.exp(-counts.arrival), counts.pinned, paired)


def propose(
    rng: Generator, features: Features, plan: Plan, variance: float, items: int, sweep: int
) -> tuple[Features, Plan]:
    """Choose the candidate of `sweep`: an old feature or, as often, a new one, which comes last."""
    count = len(features.serial)
    if rng.random() < 0.5:
        if not count:
            return features, plan
        candidate = int(rng.integers(count))
        paired = NONE if candidate == plan.paired else plan.paired
        own_odds = float(prior_odds(features.weight)[candidate])
        return features, Plan(plan.odds, plan.pinned, paired, candidate, own_odds)
    serial = serial_of(sweep, items, items, rng.random() < 0.5)
    # Weights from one item's worth to all of them are about equally likely on the log scale.
    weight = clip_weight(np.expm1(rng.random(1) * math.log1p(items)) / items)
    new = new_features(rng, serial, features.effects.shape[1:], variance)._replace(weight=weight)
    odds, pinned = np.append(plan.odds, prior_odds(weight)), np.append(plan.pinned, NONE)
    return features.joined(new), Plan(odds, pinned, plan.paired, count, float(odds[-1]))


def accept_or_reject(
    rng: Generator, raters: Raters, counts: Counts, items: int, concentration: Concentration
) -> tuple[Features, Counts]:
    """Decide the birth or death. Returns the remaining features, with new weights, and counts."""
    features, candidate = raters.features, raters.plan.candidate
    if len(born := counts.serial[len(features.serial) :]):  # by the paper's move
        shape = features.effects.shape[1:]
        features = features.joined(new_features(rng, born, shape, raters.variance))
    alive = counts.size > 0
    if candidate != NONE and alive[candidate]:
        rate = concentration.of(bool(features.positive[candidate]))
        log_ratio = log_birth_ratio(
            features.weight[candidate], counts.evidence, len(alive), items, rate
        )
        is_birth = features.size[candidate] == 0
        alive[candidate] = accept(rng, log_ratio) if is_birth else not accept(rng, -log_ratio)
    if not alive.all():
        features, counts = features.take(alive), counts.take(alive)
    weight = clip_weight(rng.beta(counts.size, items - counts.size + 1))
    return features._replace(weight=weight, size=counts.size), counts


def log_birth_ratio(
    weight: float, evidence: float, features: int, items: int, concentration: float
) -> float:
    """The Metropolis-Hastings ratio of a birth that brings the number of features to `features`."""
    if concentration == 0:
        return -math.inf
    likelihood = evidence + items * math.log1p(-weight)
    prior = math.log(concentration / weight)
    proposal = math.log(0.5 * items / ((1 + items * weight) * math.log1p(items)))
    return likelihood + prior - proposal - math.log(features)


# The paper's birth move, for `births="taylor"`.

_MEAN = math.sqrt(2 / math.pi)
# The second to fourth central moments of a standard half-normal. Equation 14 needs these, although
# the paper writes raw moments.
_MOMENTS = (1 - _MEAN**2, _MEAN * (2 * _MEAN**2 - 1), 3 - 2 * _MEAN**2 - 3 * _MEAN**4)


def expected_sigmoid(logit: Floats, scale: float) -> Floats:
    """The mean of `sigmoid(logit + scale |Z|)` for a standard normal Z. `scale` may be negative."""
    centre = 0.5 + 0.5 * np.tanh((logit + scale * _MEAN) / 2)
    slope, skew = centre * (1 - centre), 1 - 2 * centre
    derivatives = (slope * skew, slope * (1 - 6 * slope), slope * skew * (1 - 12 * slope))
    for power, (derivative, moment) in enumerate(zip(derivatives, _MOMENTS, strict=True), 2):
        centre = centre + derivative * moment * scale**power / math.factorial(power)
    return np.asarray(np.clip(centre, 1e-12, 1 - 1e-12))


def replace_singletons(
    rng: Generator,
    raters: Raters,
    block: Block,
    items: Items,
    concentration: Concentration,
    total_items: int,
    sweep: int,
) -> Items:
    """The paper's birth move. Returns the block's state, with a column for each new feature.

    Every feature that only one item has is dropped, and each item may then start one, judged by a
    five-term Taylor series. The series is poor at a large variance, and a negative feature is
    treated as lowering the right answer's logit, so this move samples the posterior only
    approximately.
    """
    membership = items.membership & (raters.features.size > 1)
    item = np.repeat(np.arange(len(items.labels)), np.diff(block.start))
    logit = _logit_of_right_answer(raters, block, items, membership, item)
    right = block.answer == items.labels[item]
    before = -np.logaddexp(0, np.where(right, -logit, logit))
    log_weights = np.zeros((len(items.labels), 3))  # for no birth, a negative one, a positive one
    for column, sign in ((1, -1.0), (2, 1.0)):
        probability = expected_sigmoid(logit, sign * math.sqrt(raters.variance))
        gain = np.bincount(item, np.log(np.where(right, probability, 1 - probability)) - before)
        rate = concentration.of(sign > 0) / total_items
        log_weights[:, column] = gain + math.log(rate) if rate else -np.inf
    choice = draw_rows(rng, np.exp(log_weights - log_weights.max(axis=1, keepdims=True)))
    parents = np.flatnonzero(choice)
    born = np.arange(len(choice))[:, None] == parents
    serial = serial_of(sweep, total_items, block.first + parents, choice[parents] == 2)
    return items._replace(
        serial=np.concatenate([items.serial, serial]),
        membership=np.hstack([membership, born]),
        membership_probabilities=np.hstack([items.membership_probabilities, born]),
    )


def _logit_of_right_answer(
    raters: Raters, block: Block, items: Items, membership: Flags, item: np.ndarray
) -> Floats:
    label = items.labels[item]
    odds = raters.tables.baseline[block.rater, label]
    for feature in range(membership.shape[1]):
        rows = np.flatnonzero(membership[item, feature])
        odds[rows] *= raters.tables.by_label[feature, block.rater[rows], :, label[rows]]
    right = (np.arange(len(item)), label)
    numerator = odds[right]
    odds[right] = 0.0
    return np.asarray(np.log(numerator) - np.log(np.maximum(odds.sum(axis=1), 1e-300)))
