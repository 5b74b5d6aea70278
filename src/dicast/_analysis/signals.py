"""What one more rating would tell of an item.

A rating's *signal* is the risk that it would remove, over the risk that it would leave.
"""

from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.compile import dispatched, inner, portable

Value = TypeVar("Value", float, Floats)

_TINY = 1e-12


class Measure(Protocol):
    """A loss. It is a named tuple, so that compiled code can call its method."""

    def risk(self, probabilities: Floats) -> Any:
        """The Bayes risk: the loss that is expected under probabilities along the first axis."""


class Brier(NamedTuple):
    """The Brier score."""

    def risk(self, probabilities: Floats) -> Any:
        left = 1.0
        for label in range(len(probabilities)):
            left -= probabilities[label] ** 2
        return left


@dispatched
def risk(measure: Measure, probabilities: Floats) -> Any:
    return measure.risk(probabilities)


class Beliefs(NamedTuple):
    """What is known of the items and of the raters, in the form that compiled code takes."""

    measure: Measure
    top: Codes  # item x rank: its likeliest classes
    probabilities: Floats  # of those, and then of all the others as one if there are any
    risk: Floats
    discount: Floats  # of each item's signals
    accuracy: Floats  # as in `Forecast`
    confusion: Floats  # the same, but with no rows where mistakes are even
    classes: int


@portable
def gain(risk: Value, before: float, signal: Value) -> Value:
    """The risk that a rating removes, after others whose signals sum to `before`.

    Signals add up, as precisions do: those that sum to s leave 1 / (1 + s) of the risk.
    """
    return risk * signal / ((1 + before) * (1 + before + signal))


def scratch_for(beliefs: Beliefs) -> Floats:
    """The work array of `signal_of`."""
    side = beliefs.probabilities.shape[1]
    return np.empty((side, side))


@inner
def signal_of(beliefs: Beliefs, item: int, rater: int, joint: Floats) -> float:
    """The signal of `rater` on `item`. A code past the forecast's stands for an unseen rater."""
    top, prior, row = beliefs.top[item], beliefs.probabilities[item], len(beliefs.accuracy) - 1
    row, known = rater if rater < row else row, top.size if len(beliefs.confusion) else 0
    accuracy, last = beliefs.accuracy[row], np.uint32(prior.size - 1)
    mistake = (1.0 - accuracy) / (beliefs.classes - 1)
    for true in range(prior.size):  # `joint` is answer x true class
        unspent, share = 1.0, prior[true]  # the last answer has what the others leave
        if true < known:
            chances = beliefs.confusion[np.uint64(row), np.uint32(top[true])]
            for answer in range(last):
                chance = chances[np.uint32(top[answer])]
                joint[answer, true], unspent = chance * share, unspent - chance
        else:
            for answer in range(last):
                chance = accuracy if true == answer else mistake
                joint[answer, true], unspent = chance * share, unspent - chance
        joint[last, true] = unspent * share if unspent > 0.0 else 0.0
    left = 0.0
    for answer in range(prior.size):
        posterior, total = joint[answer], 0.0
        for true in range(prior.size):
            total += posterior[true]
        scale = 1.0 / (total if total > _TINY else _TINY)
        for true in range(prior.size):
            posterior[true] *= scale
        left += total * risk(beliefs.measure, posterior)
    removed = beliefs.risk[item] - left
    if removed <= 0.0:
        return 0.0
    return float(beliefs.discount[item] * removed / (left if left > _TINY else _TINY))


def fill_signals(
    beliefs: Beliefs, items: Integers, raters: Integers, scratch: Floats, signals: Floats
) -> None:
    """For each of `items`, the signal of each rater in its row of `raters`."""
    for row in range(len(raters)):
        for column in range(raters.shape[1]):
            signals[row, column] = signal_of(beliefs, items[row], raters[row, column], scratch)
