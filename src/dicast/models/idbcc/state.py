"""The sampler's state, and the lookup tables that are built from it once a sweep.

| here         | in the paper       | shape                                |
|--------------|--------------------|--------------------------------------|
| `labels`     | t                  | items                                |
| `membership` | V, less column 0   | items x features                     |
| `baseline`   | U[:, 0]            | raters x true class x answer         |
| `effects`    | U[:, k] for k > 0  | features x raters x true x answer    |
| `positive`   | s                  | features                             |
| `weight`     | theta              | features                             |
| `variance`   | v                  |                                      |

The loops work with *odds*: `exp` of a row of logits less its diagonal entry, that is, the odds of
each answer against the right one. A rating's odds are the baseline's times those of each of the
item's features, so no loop over ratings needs an exponential.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dicast._utils.arrays import Codes, Flags, Floats, Integers, Singles, diagonal
from dicast._utils.compile import compiled
from dicast.models._base.pooling import Baseline
from dicast.models.idbcc.simd import WIDTH, padded

NONE = -1
"""In place of the index of a feature or an item, where there is none."""


class Features(NamedTuple):
    serial: Integers  # a unique id, never reused within a chain; the features are sorted by it
    positive: Flags
    weight: Floats  # the prior probability that an item has it
    size: Integers  # how many items have it: none while it is only proposed
    effects: Floats
    interactions: Floats  # feature x feature x (each rater, then their common amount), or x 0

    def take(self, which: Flags) -> "Features":
        taken = Features._make(column[which] for column in self)
        return taken._replace(interactions=taken.interactions.compress(which, axis=1))

    def joined(self, other: "Features") -> "Features":
        """With the features `other` after these, and no interactions of theirs."""
        old, total = len(self.serial), len(self.serial) + len(other.serial)
        interactions = np.zeros((total, total, self.interactions.shape[2]))
        interactions[:old, :old] = self.interactions
        columns = (np.concatenate(pair) for pair in zip(self[:-1], other[:-1], strict=True))
        return Features._make([*columns, interactions])


class Parameters(NamedTuple):
    baseline: Baseline
    features: Features
    variance: float  # of the effects

    def odds(self) -> tuple[Floats, Floats]:
        return odds_of(self.baseline.logits()), odds_of(self.features.effects)

    def variances(self) -> Floats:
        """Those of ability, lean, deviation and effects."""
        return np.append(self.baseline.variances, self.variance)


class Plan(NamedTuple):
    """What the next update of the items does with each feature. `buffet` says why it is exact."""

    odds: Floats  # of membership, before the ratings are seen
    pinned: Integers  # the one item that may not give the feature up, or NONE
    paired: int  # the feature that is drawn together with the label, or NONE
    candidate: int = NONE  # the feature whose birth or death is proposed
    candidate_odds: float = 0.0  # its prior odds, without the factor for the pinned item's arrival


class Tables(NamedTuple):
    """The odds, laid out for the items' update. The last axes are padded to the SIMD width."""

    baseline: Floats
    bit: Integers  # each feature's bit in a combination, or zero for a rare one
    by_answer: Singles  # flat probabilities: combination x rater x answer x true class
    by_label: Singles  # feature x rater x answer x true class
    lane: Integers  # each feature's position across the vectors below, with the rare ones first
    by_feature: Singles  # vector x rater x true class x answer x feature within the vector
    interactions: Floats  # as in `Features`


class Tuning(NamedTuple):
    """What the Hamiltonian move learns during the warm-up, and then keeps."""

    step_size: float
    information: Floats  # true x answer x rater: the Fisher information on each logit
    variances: Floats  # of ability, lean, deviation and effects
    best_jump: float = math.nan  # the highest log Metropolis ratio of one, since the search ended


class Raters(NamedTuple):
    """The parameters that all blocks of items share."""

    baseline: Baseline
    features: Features  # with a feature that is only proposed last, if there is one
    variance: float
    label_prior: Any
    plan: Plan
    tables: Tables
    tuning: Tuning
    log_likelihood: float  # updated only every few sweeps, as is the accuracy
    accuracy: Floats  # each rater's chance of being right, averaged over the items they rated

    def active_features(self) -> Features:
        """The features that some item has, and so without one that is only proposed."""
        return self.features.take(self.features.size > 0)


class Items(NamedTuple):
    """One block's state, with the probabilities that it was drawn from."""

    labels: Codes
    serial: Integers
    membership: Flags
    label_probabilities: Floats
    membership_probabilities: Singles


def columns_of(values: np.ndarray, have: Integers, want: Integers) -> np.ndarray:
    """A copy of `values`, whose columns have the serials `have`, with the columns `want`.

    A column that `values` lacks is zero.
    """
    if np.array_equal(have, want):
        return values.copy()
    result = np.zeros((len(values), len(want)), values.dtype)
    places = {serial: place for place, serial in enumerate(have.tolist())}
    for column, serial in enumerate(want.tolist()):
        if serial in places:
            result[:, column] = values[:, places[serial]]
    return result


MIN_ODDS, _MAX_ODDS = (1e-30, 1e30)  # for one rating; single precision can hold these
_MOST_ENTRIES = 2**20  # beyond this, cache misses cost more than the look-ups save
_RARE = 0.03  # a feature with a lower weight is not worth tabulating


def odds_of(logits: Floats) -> Floats:
    """The odds of each answer against the right one, for matrices in the last two axes."""
    odds = logits - np.diagonal(logits, axis1=-2, axis2=-1)[..., None]
    return np.exp(odds, out=odds)


def tabulate(
    baseline: Floats, odds: Floats, weight: Floats, ratings: int, interactions: Floats
) -> Tables:
    """Build the tables, for as many combinations of common features as `ratings` will repay."""
    features, raters, classes, _ = odds.shape
    combinations = min(ratings / (2 * raters * classes), _MOST_ENTRIES / baseline.size)
    common = np.argsort(-weight, kind="stable")[: int(math.log2(max(combinations, 1.0)))]
    if len(common) < features:  # every item then pays for the rare ones, however many they are
        common = common[weight[common] > _RARE]
    bit = np.zeros(features, np.int64)
    bit[common] = 1 << np.arange(len(common))
    rows = np.empty((1 << len(common), *baseline.shape))
    rows[0] = baseline
    for feature in common:
        having = rows[bit[feature] : 2 * bit[feature]]
        np.multiply(rows[: bit[feature]], odds[feature], out=having)
        if interactions.size:
            others = (np.arange(bit[feature])[:, None] & bit) > 0
            having *= np.exp(-(others @ interactions[feature, :, :raters]))[:, :, None, None]
            diagonal(having)[:] = 1.0
    # Single precision, because the items' update is bound by how much of this fits in the cache.
    tables = Tables(
        np.clip(baseline, MIN_ODDS, _MAX_ODDS),
        bit,
        np.ones(rows.size + WIDTH, np.float32),
        np.ones((features, raters, classes, padded(classes)), np.float32),
        np.argsort(np.argsort(bit > 0, kind="stable")),
        np.ones((padded(features) // WIDTH, raters, classes, classes, WIDTH), np.float32),
        interactions,
    )
    _normalise(
        rows.reshape(-1, classes, classes), tables.by_answer[:-WIDTH].reshape(-1, classes, classes)
    )
    _fill(odds, tables)
    return tables


@compiled
def _normalise(matrices: Floats, transposed: Singles) -> None:
    """Fill `transposed` with each matrix, its rows scaled to sum to one."""
    classes = matrices.shape[1]
    for index in range(len(matrices)):
        for label in range(classes):
            total = 0.0
            for answer in range(classes):
                total += matrices[index, label, answer]
            scale = 1.0 / total
            for answer in range(classes):
                transposed[index, answer, label] = max(
                    matrices[index, label, answer] * scale, MIN_ODDS
                )


@compiled
def _fill(odds: Floats, tables: Tables) -> None:
    features, raters, classes, _ = odds.shape
    for feature in range(features):
        lane = np.uint32(tables.lane[feature])
        by_feature = tables.by_feature[lane // WIDTH, :, :, :, lane % WIDTH]
        for rater in range(raters):
            for label in range(classes):
                for answer in range(classes):
                    value = min(max(odds[feature, rater, label, answer], MIN_ODDS), _MAX_ODDS)
                    tables.by_label[feature, rater, answer, label] = value
                    by_feature[rater, label, answer] = value
