"""Each pair's true outcome and each rater's reliability, as far as the verdicts alone show them."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dicast._data.comparisons import Comparisons
from dicast._utils.arrays import Floats, Integers, Singles, offsets
from dicast._utils.compile import compiled, inner
from dicast.models._base.correlated import doubt
from dicast.models._comparisons.design import Design, Rows
from dicast.models._comparisons.sampler import Terms

_GRID = np.array([NormalDist().inv_cdf((at + 0.5) / 20) for at in range(20)])
_USUAL_DEVIATION = 2.5  # for pairs that have one verdict each, and so cannot show it
_CORRELATION = 0.3  # of the errors in verdicts on one pair, beyond what the model knows
_FLIP_PRIOR, _FOLLOWS = 10.0, 0.2  # so many pairs' worth of the usual rate, and a slope
_FLOOR = 0.04  # the share of the pairs on which the verdicts say nothing


def attenuation(sd: Floats | float) -> Floats:
    """What is left of a logit once normal noise of this size is averaged over."""
    return np.asarray(1 / np.sqrt(1 + 0.346 * np.square(sd)))


class Means(NamedTuple):
    """Posterior means. The terms' `preference` is without the pairs' own deviations."""

    terms: Terms
    deviation: float

    def with_deviation(self) -> "Means":
        if self.deviation:
            return self
        factor, (preference, slope, *rest) = float(attenuation(_USUAL_DEVIATION)), self.terms
        return Means(
            Terms(preference / factor, slope, *(x / factor for x in rest)), _USUAL_DEVIATION
        )

    def grid(self) -> Floats:
        """Preferences that are equally likely for a pair."""
        variance = np.square(self.terms.preference).mean() + self.deviation**2
        return np.asarray(_GRID * math.sqrt(variance))


def guarded_slopes(data: Comparisons, design: Design, terms: Terms) -> tuple[float, Floats]:
    """How far the raters' slopes are in doubt, and slopes that shared errors cannot have raised.

    Slopes are learned from agreement, which misleads where some raters err together. That shows in
    their residuals. The other slopes follow each rater's agreement with themselves in the two
    orders, and are equal where that is unknown. One who hardly follows the rest keeps their own.
    """
    rows, (both, changed) = design.rows, data.flips
    if not design.has_repeats or len(data.raters) < 2:
        return 0.0, terms.slope
    logit = (
        terms.slope[rows.rater] * terms.preference[rows.pair] + terms.bias[rows.rater] * rows.side
    )
    expected = sum(np.tanh((logit + sign * terms.margin[rows.rater]) / 2) for sign in (1, -1)) / 2
    dependence = doubt(
        rows.pair, 2 * rows.rater + (rows.side > 0), np.asarray(rows.outcome - expected)
    )
    usual = (changed.sum() + 0.25) / (both.sum() + 1)
    rate = (changed + _FLIP_PRIOR * usual) / (both + _FLIP_PRIOR)
    steady = 2 * np.arctanh(np.sqrt((1 - 2 * rate).clip(0.04, 0.9)))  # the log odds of no slip
    follows = terms.slope > _FOLLOWS
    weights = design.per_rater * follows + 1e-12
    return dependence, np.where(
        follows, steady * (weights @ terms.slope) / (weights @ steady), terms.slope
    )


def expected_preferences(data: Comparisons, preference: Floats) -> Floats:
    """What the scores say of each pair, less the part that they have from that pair itself."""
    count = data.per_contestant(slice(None))
    return np.asarray(
        preference * (1 - 1 / np.minimum(count[data.pairs.first], count[data.pairs.second]))
    )


def outcome_probabilities(data: Comparisons, design: Design, means: Means) -> Singles:
    """Pair x (the first wins, the second wins, a tie), by quadrature over the pair's preference.

    The truth is a tie where the preference is slight, as often as the raters say so.
    """
    means, ties = means.with_deviation(), float(np.mean(design.rows.outcome == 0))
    grid, expected = means.grid(), expected_preferences(data, means.terms.preference)
    tied = (len(grid) * ties / 2 - np.abs(np.arange(len(grid)) - (len(grid) - 1) / 2) + 0.5).clip(
        0, 1
    )
    truth = np.column_stack([(grid > 0) * (1 - tied), (grid < 0) * (1 - tied), tied])
    variance = means.deviation**2 + np.square(means.terms.preference - expected).mean()
    density = np.array([_GRID**2 / 2 - grid**2 / variance / 2, grid / variance, grid])
    found, start = (
        np.zeros((len(expected), 3), np.float32),
        offsets(design.rows.pair, len(expected)),
    )
    _integrate(design.rows, start, means.terms._replace(preference=expected), density, truth, found)
    return np.asarray((1 - _FLOOR) * found + _FLOOR * truth.mean(axis=0), np.float32)


@inner
def _chance(logit: float, margin: float, outcome: int) -> float:
    win = 1 / (1 + math.exp(margin - logit)) if outcome >= 0 else 1.0
    return win / (1 + math.exp(margin + logit)) if outcome <= 0 else win


@compiled
def _integrate(
    rows: Rows, start: Integers, terms: Terms, density: Floats, truth: Floats, found: Singles
) -> None:
    logs = np.empty(len(truth))
    for pair in range(len(found)):
        power = 1 / (1 + _CORRELATION * (start[pair + 1] - start[pair] - 1))
        top, total = -math.inf, 0.0
        for at in range(len(logs)):
            logs[at] = density[0, at] + density[1, at] * terms.preference[pair]
            for row in range(start[pair], start[pair + 1]):
                rater = rows.rater[row]
                logit = terms.slope[rater] * density[2, at] + terms.bias[rater] * rows.side[row]
                logit += terms.favour[rater] * rows.own[row]
                chance = _chance(logit, terms.margin[rater], rows.outcome[row])
                logs[at] += power * math.log(chance + 1e-300)
            top = max(top, logs[at])
        for at in range(len(logs)):
            logs[at] = math.exp(logs[at] - top)
            total += logs[at]
        for at in range(len(logs)):
            for outcome in range(3):
                found[pair, outcome] += logs[at] / total * truth[at, outcome]


def reliabilities(slope: Floats, bias: Floats, margin: Floats, sizes: Floats) -> Singles:
    """The chance that a decided verdict follows the preference, over these `sizes` of it."""
    right, wrong = np.zeros((2, *slope.shape), np.float32)
    for size in sizes.tolist():
        for logit in (slope * size + bias, slope * size - bias):
            right += 1 + np.tanh((logit - margin) / 2)
            wrong += 1 - np.tanh((logit + margin) / 2)
    return np.asarray((right + 1e-6) / (right + wrong + 2e-6))
