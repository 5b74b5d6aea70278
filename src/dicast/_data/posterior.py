"""What a fit has learned, in a form that every model shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dicast._data.findings import ModelFindings
from dicast._data.groups import GroupEstimates, RaterGroups
from dicast._data.sharded_column import split_rows
from dicast._utils.arrays import Codes, Flags, Floats, Integers
from dicast._utils.partitions import map_partitions

MANY_CLASSES = 50
"""With more classes than this, only each item's likeliest few are kept."""
FEW = 10
INTERVAL = (0.05, 0.95)
NORMAL_MARGIN = NormalDist().inv_cdf(INTERVAL[1])


class LabelProbabilities(NamedTuple):
    """Each item's classes from the likeliest down, with their probabilities.

    In a sharded fit, both may be `ShardedColumn`s.
    """

    classes: Codes
    probabilities: Floats

    @classmethod
    def of(cls, probabilities: Floats, popularity: Integers) -> "LabelProbabilities":
        """From items x classes. A tie goes to the more popular class, and then to the first."""
        preferred = np.argsort(-popularity, kind="stable")
        values = np.ascontiguousarray(probabilities[:, preferred])
        if len(popularity) > MANY_CLASSES:
            order, rows = np.empty((len(values), FEW), np.int64), np.arange(len(values))
            for rank in range(FEW):
                order[:, rank] = values.argmax(axis=1)
                values[rows, order[:, rank]] = -np.inf
        else:
            order = np.argsort(-values, axis=1, kind="stable")
        order = preferred[order]
        return cls(order.astype(np.int32), np.take_along_axis(probabilities, order, axis=1))

    @classmethod
    def joined(cls, parts: Iterable["LabelProbabilities"]) -> "LabelProbabilities":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def split_items(self, edges: Sequence[int]) -> Sequence["LabelProbabilities"]:
        return map_partitions(LabelProbabilities, *(split_rows(column, edges) for column in self))

    def take(self, items: Integers) -> "LabelProbabilities":
        return LabelProbabilities._make(column[items] for column in self)

    def of_answers(self, item: Codes, answer: Codes, classes: int) -> Floats:
        """The probability that each `item` is of the class `answer`, as in `dense`."""
        if self.classes.shape[1] == classes:
            return self.dense(classes)[item, answer]
        chance = self.rest(classes)[item]
        for kept, probability in zip(self.classes.T, self.probabilities.T, strict=True):
            np.copyto(chance, probability[item], where=kept[item] == answer)
        return chance

    def rest(self, classes: int) -> Floats:
        """For each item, the probability of each class that was not kept."""
        left = np.maximum(1 - self.probabilities.sum(axis=1), 0)
        return np.asarray(left / max(classes - self.classes.shape[1], 1))

    def dense(self, classes: int) -> Floats:
        """Items x classes. Classes that were not kept share what is left over."""
        result = np.repeat(self.rest(classes)[:, None], classes, axis=1)
        np.put_along_axis(result, self.classes, self.probabilities, axis=1)
        return result


NO_LABELS = LabelProbabilities(np.empty((0, 0), np.int32), np.empty((0, 0)))


class Variable(NamedTuple):
    """An array with a name for each axis, as netCDF stores it."""

    dimensions: tuple[str, ...]
    values: np.ndarray

    def single(self) -> "Variable":
        """In single precision, which is plenty for one draw of many."""
        return Variable(self.dimensions, self.values.astype(np.float32))


ENDS = ("", "_low", "_high")
"""The suffixes of the columns that hold an `Estimate` in a table."""


class Estimate(NamedTuple):
    """Posterior means or medians, with the ends of their central 90% intervals."""

    mean: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, draws: np.ndarray) -> "Estimate":
        """From draws along the first axis."""
        low, high = np.quantile(draws, INTERVAL, axis=0).astype(np.float64)
        mean = draws.mean(axis=0, dtype=np.float64)
        # Where nearly all draws are equal, the few others can put the mean outside the interval.
        return cls(mean, np.minimum(low, mean), np.maximum(high, mean))

    @classmethod
    def of_medians(cls, draws: np.ndarray) -> "Estimate":
        """The same with medians."""
        return cls(*np.quantile(draws, (0.5, *INTERVAL), axis=0).astype(np.float64))

    @classmethod
    def of_beta(cls, first: np.ndarray, second: np.ndarray) -> "Estimate":
        from scipy.special import betaincinv

        low, high = (np.asarray(betaincinv(first, second, level), float) for level in INTERVAL)
        return cls(first / (first + second), low, high)

    @classmethod
    def of_normal(cls, share: Floats, variance: Floats) -> "Estimate":
        """For shares, so the interval is cut off at zero and one."""
        margin = NORMAL_MARGIN * np.sqrt(variance)
        return cls(share, (share - margin).clip(0), (share + margin).clip(max=1))

    def along(self, dimensions: tuple[str, ...]) -> Variable:
        return Variable(("estimate", *dimensions), np.array(self))


class GradeErrors(NamedTuple):
    """How far each rater's grades are from the true ones. Each is (estimate, low, high) x rater."""

    offset: Floats  # the mean error
    distance: Floats  # the mean size of the error
    correlation: Floats


class LatentFeatures(NamedTuple):
    """The features that most draws agree on, matched across draws and chains."""

    positive: Flags
    support: Floats  # the share of draws in which each one exists
    share: Floats  # feature x (mean, low, high): the share of items that have it
    membership: Floats  # item x feature
    rater_effect: Floats  # rater x feature: the change in the rater's accuracy
    confusion: Codes  # feature x rank x (true class, answer): the mistakes that it changes most
    confusion_effect: Floats  # feature x rank: the change in that mistake's probability
    chain_support: Floats | None = None  # feature x chain; earlier releases did not store it


def feature_name(index: int) -> str:
    return f"feature_{index + 1}"


class Mixing(NamedTuple):
    """Rank-normalised split R-hat and bulk effective sample size; None if they cannot be had."""

    rhat: float | None
    ess: float | None


class Convergence(NamedTuple):
    converged: bool
    disputed_share: float
    quantities: dict[str, Mixing]
    warnings: list[str]


class GoldCheck(NamedTuple):
    """Gold items as a fit predicts them when their own gold is left out."""

    confidence: Floats
    right: Flags


@dataclass(frozen=True, eq=False)
class Posterior:
    """The outcome of any model's `fit`."""

    labels: LabelProbabilities
    accuracy: Estimate  # of each rater
    parameters: Mapping[str, Variable] = field(default_factory=dict)  # for the model's `predict`
    traces: Mapping[str, Floats] = field(default_factory=dict)  # each chains x draws
    convergence: Convergence | None = None
    features: LatentFeatures | None = None
    reported: Mapping[str, Variable] = field(default_factory=dict)  # columns, by rater or by item
    findings: ModelFindings = field(default_factory=ModelFindings)
    class_shares: Estimate | None = None  # None if they simply follow from the labels
    gold_check: GoldCheck | None = None  # None if the model makes no such check
    difference: Estimate | None = None  # rater: their accuracy less the typical rater's
    confusions: Estimate | None = None  # rater x true class x answer, if the model has its own
    warnings: Sequence[str] = ()  # apart from those on convergence
    groups: GroupEstimates | None = None
    rater_groups: RaterGroups | None = None
    grades: GradeErrors | None = None  # if the classes are grades, and the model has its own
    draws: Mapping[str, Variable] = field(default_factory=dict)  # see `kept_draws`


MOST_DRAWN = 2**20
"""The most numbers in the draws of one quantity that a fit keeps."""
CONFUSION_AXES = ("rater", "true_class", "answer")


def kept_draws(draws: Mapping[str, Variable]) -> dict[str, Variable]:
    """Those of raters and classes that are not too large. Each is chain x draw x its own axes."""
    return {
        name: Variable(("kept_chain", "kept_draw", *axes), values).single()
        for name, (axes, values) in draws.items()
        if "item" not in axes and values.size <= MOST_DRAWN
    }
