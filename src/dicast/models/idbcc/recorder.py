"""Records idBCC's draws, and matches the features across them to undo label switching.

Features are born and die in no fixed order, so two are taken to be the same if they single out the
same items. A negative feature on some items does much what a positive one on all the others does,
so each is first expressed as a positive one: as the probability that an item is on its *easy* side.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from dicast._data.findings import Interaction, ModelFindings
from dicast._data.posterior import Estimate, LatentFeatures, Posterior, Variable, feature_name
from dicast._engine.chain import State
from dicast._utils.arrays import Floats, Singles
from dicast._utils.numerics.special import softmax
from dicast._utils.partitions import map_partitions, reduce_partitions
from dicast.models._base.sampling import Recorder, one_draw
from dicast.models._priors.label_prior import shares_of
from dicast.models.idbcc import item_accuracy
from dicast.models.idbcc.state import Features, Items, Raters, columns_of

LEAST_CORRELATION = 0.5
LEAST_SUPPORT = 0.5
LEAST_ITEMS = 2.0
"""A feature that sets fewer items apart describes nothing but their own ratings."""
_CONFUSIONS = 5


@dataclass(eq=False)
class MatchedFeature:
    """Sums over the draws in which one feature occurred, signed from its hard to its easy side."""

    easy: Sequence[Floats]  # each block's items' probabilities, kept where the block is
    rater_gain: Floats  # rater: the change in accuracy
    confusion_gain: Floats  # true class x answer: the change in probability, over all raters
    shares: list[float]  # in each draw, of the items on the easy side
    times_positive: int
    by_chain: dict[int, int] = field(default_factory=dict)  # its draws, once chains are combined
    interactions: list[tuple["MatchedFeature", float]] = field(
        default_factory=list
    )  # (partner, amount)
    merged_into: "MatchedFeature | None" = None

    @classmethod
    def of_draw(
        cls,
        positive: bool,
        easy: Sequence[Floats],
        share: float,
        change: Floats,
        weights: tuple[Floats, Floats],
    ) -> "MatchedFeature":
        """A feature in one draw. `change` is what it adds to each rater's confusion matrix.

        `weights` are the raters' shares of the ratings, and the classes' shares of the items.
        """
        gain = change if positive else -change
        return cls(
            easy,
            np.einsum("mtt,t->m", gain, weights[1]),
            np.einsum("mtj,m->tj", gain, weights[0]),
            [share if positive else 1 - share],
            int(positive),
        )

    def absorb(self, other: "MatchedFeature") -> None:
        self.easy = map_partitions(np.add, self.easy, other.easy)
        self.rater_gain += other.rater_gain
        self.confusion_gain += other.confusion_gain
        self.shares += other.shares
        self.times_positive += other.times_positive
        self.by_chain |= other.by_chain
        self.interactions += other.interactions
        # Interactions still refer to `other`, which must not keep its arrays alive for that.
        other.easy, other.rater_gain, other.confusion_gain = [], np.empty(0), np.empty(0)
        other.merged_into = self

    def by_item(self) -> Floats:
        return np.concatenate(list(self.easy))

    @property
    def root(self) -> "MatchedFeature":
        """The feature into which this one has been merged, or itself."""
        return self if self.merged_into is None else self.merged_into.root

    @property
    def positive(self) -> bool:
        """The sign that names the clearly smaller side, or else the one that most draws had."""
        share = float(np.mean(self.shares))
        if abs(share - 0.5) > 0.1:
            return share < 0.5
        return 2 * self.times_positive > len(self.shares)


def match_features(known: list[MatchedFeature], others: list[MatchedFeature]) -> None:
    """Merge each of `others` into the `known` feature that it matches one to one, or append it."""
    matched: dict[int, MatchedFeature] = {}
    if known and others:
        from scipy.optimize import linear_sum_assignment

        correlation = _correlations(known, others)
        score = np.where(correlation > LEAST_CORRELATION, correlation, 0.0)
        rows, columns = linear_sum_assignment(score, maximize=True)
        matched = {int(b): known[a] for a, b in zip(rows, columns, strict=True) if score[a, b]}
    for index, other in enumerate(others):
        if index in matched:
            matched[index].absorb(other)
        else:
            known.append(other)


def _correlations(known: list[MatchedFeature], others: list[MatchedFeature]) -> Floats:
    count, columns = len(known), (feature.easy for feature in (*known, *others))
    items, sums, squares, products = reduce_partitions(
        map_partitions(partial(_moments, count), *columns)
    )
    norms = np.sqrt(np.maximum(squares - sums**2 / items, 1e-9 * squares + 1e-24))
    centred = products - np.outer(sums[:count], sums[count:]) / items
    return np.asarray(centred / np.outer(norms[:count], norms[count:]))


def _moments(count: int, *columns: Floats) -> tuple[int, Floats, Floats, Floats]:
    """Of one block. The products are those of the first `count` columns with the others."""
    rows = np.array(columns)
    products = np.einsum("an,bn->ab", rows[:count], rows[count:])
    return rows.shape[1], rows.sum(axis=1), np.einsum("an,an->a", rows, rows), products


def supported_features(known: list[MatchedFeature], draws: int) -> list[MatchedFeature]:
    """The features that enough of the `draws` had, those that move the raters most first."""
    return sorted(
        (feature for feature in known if len(feature.shares) >= LEAST_SUPPORT * draws),
        key=lambda feature: (
            -np.std(feature.by_item()) * feature.rater_gain.mean() / len(feature.shares) ** 2
        ),
    )


def pair_interactions(kept: list[MatchedFeature]) -> list[Interaction]:
    """The common amount of each pair of features, over the draws that had both."""
    found = []
    for (first, one), (second, other) in combinations(enumerate(kept), 2):
        if amounts := [amount for partner, amount in one.interactions if partner.root is other]:
            sign = 1 if one.positive == other.positive else -1
            estimate = map(float, Estimate.of(sign * np.array(amounts)))
            found.append(Interaction([feature_name(first), feature_name(second)], *estimate))
    return found


def describe_features(
    kept: list[MatchedFeature], draws: Sequence[int], shape: tuple[int, int, int]
) -> LatentFeatures:
    """`draws` has the number of those in each chain."""
    items, raters, classes = shape
    mistakes = np.argwhere(~np.eye(classes, dtype=bool)).astype(np.int32)
    ranks = min(_CONFUSIONS, len(mistakes))
    result = LatentFeatures(
        positive=np.array([feature.positive for feature in kept], bool),
        support=np.array([len(feature.shares) / sum(draws) for feature in kept]),
        share=np.empty((len(kept), 3)),
        membership=np.empty((items, len(kept))),
        rater_effect=np.empty((raters, len(kept))),
        confusion=np.empty((len(kept), ranks, 2), np.int32),
        confusion_effect=np.empty((len(kept), ranks)),
        chain_support=np.reshape(
            [
                one.by_chain.get(chain, 0) / count
                for one in kept
                for chain, count in enumerate(draws)
            ],
            (len(kept), len(draws)),
        ),
    )
    for index, feature in enumerate(kept):
        start, sign = (0.0, 1.0) if feature.positive else (1.0, -1.0)
        scale = sign / len(feature.shares)
        result.share[index] = Estimate.of(start + sign * np.array(feature.shares))
        result.membership[:, index] = np.clip(start + scale * feature.by_item(), 0.0, 1.0)
        result.rater_effect[:, index] = scale * feature.rater_gain
        change = scale * feature.confusion_gain[mistakes[:, 0], mistakes[:, 1]]
        largest = np.argsort(-np.abs(change), kind="stable")[:ranks]
        result.confusion[index], result.confusion_effect[index] = mistakes[largest], change[largest]
    return result


_MATRICES = ("rater", "true_class", "answer")


class FeatureRecorder(Recorder):
    # A feature of a few items counts as much in it as one of half of them, and says nothing.
    unjudged: ClassVar[frozenset[str]] = frozenset({"number_of_features"})

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.known: list[MatchedFeature] = []
        self.interacting = False
        self.item_accuracy: list[Sequence[Singles]] = []  # each draw's, kept where the blocks are

    def monitor(self, state: State[Raters, Items]) -> dict[str, float]:
        size = state.raters.features.size
        return {
            "number_of_features": int(np.count_nonzero(size)),
            # Folded, since a feature and its complement explain the same thing.
            "features_per_item": np.minimum(size, self.shape[0] - size).sum() / self.shape[0],
        }

    def summarise(self, state: State[Raters, Items]) -> dict[str, Variable]:
        features = state.raters.active_features()
        drawn = self._features_of_draw(state, features)
        self.interacting = features.interactions.shape[2] > 0
        if self.interacting:
            # Seen from a negative feature's easy side, the interaction has the other sign.
            sign = np.where(features.positive, 1.0, -1.0)
            common = features.interactions[:, :, -1] * np.outer(sign, sign)
            for index, feature in drawn.items():
                feature.interactions += [(drawn[at], common[index, at]) for at in drawn]
        match_features(self.known, list(drawn.values()))
        if len(self.summaries) % item_accuracy.thinning(self.shape[0]) == 0:
            self.item_accuracy.append(item_accuracy.of_draw(state, self.rater_weights))
        return {}

    def store(self, state: State[Raters, Items]) -> dict[str, Variable]:
        return _stored_draw(state.raters)

    @classmethod
    def combine(cls, records: Sequence[Self]) -> Posterior:
        known: list[MatchedFeature] = []
        for chain, record in enumerate(records):
            for feature in record.known:
                feature.by_chain[chain] = len(feature.shares)
            match_features(known, record.known)
        draws = [len(record.summaries) for record in records]
        listed = supported_features(known, sum(draws))
        found = ModelFindings(
            interactions=pair_interactions(listed) if records[0].interacting else None
        )
        features = describe_features(listed, draws, records[0].shape)
        posterior = super().combine(records)
        accuracy = item_accuracy.estimate([draw for each in records for draw in each.item_accuracy])
        reported = {**posterior.reported, "expected_accuracy": accuracy.along(("item",))}
        return replace(posterior, features=features, findings=found, reported=reported)

    def _features_of_draw(
        self, state: State[Raters, Items], features: Features
    ) -> dict[int, MatchedFeature]:
        items, _, classes = self.shape
        weights = self.rater_weights, self.class_shares(state)
        shares = features.size / items
        # A feature is judged on an item that is average in the other features.
        marginal, average = features.effects, state.raters.baseline.logits()
        if features.interactions.size:
            interaction_terms = np.einsum(
                "kom,o,tj->kmtj", features.interactions[..., :-1], shares, np.eye(classes)
            )
            marginal, average = (
                marginal + interaction_terms,
                average - np.einsum("k,kmtj->mtj", shares / 2, interaction_terms),
            )
        average += np.einsum("k,kmtj->mtj", shares, marginal)
        drawn = {}
        for index, (share, effects) in enumerate(zip(shares, marginal, strict=True)):
            if min(share, 1 - share) * items >= LEAST_ITEMS:
                without = average - share * effects
                change = softmax(without + effects) - softmax(without)
                positive = bool(features.positive[index])
                easy = map_partitions(
                    partial(_easy_side, features.serial[index], positive), state.items
                )
                drawn[index] = MatchedFeature.of_draw(positive, easy, share, change, weights)
        return drawn


def _stored_draw(raters: Raters) -> dict[str, Variable]:
    """One draw for `predict`. All draws' features are concatenated, and so are their pairs."""
    features = raters.active_features()
    draw = {
        "baseline": one_draw(raters.baseline.logits(), *_MATRICES).single(),
        "class_shares": one_draw(shares_of(raters.label_prior), "class"),
        "features": one_draw(np.array(len(features.weight), np.int32)),
        "effects": Variable(("stored_feature", *_MATRICES), features.effects).single(),
        "weight": Variable(("stored_feature",), features.weight),
    }
    if width := features.interactions.shape[2]:
        amounts = features.interactions.reshape(-1, width)[:, :-1]
        draw["interactions"] = Variable(("stored_pair", "rater"), amounts).single()
    return draw


def _easy_side(serial: int, positive: bool, items: Items) -> Floats:
    has = columns_of(items.membership_probabilities, items.serial, np.array([serial]))[:, 0]
    return np.asarray(has if positive else 1 - has, np.float64)
