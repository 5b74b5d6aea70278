"""The Gibbs sampler of the Bradley-Terry model with ties, raters and dependent verdicts.

    preference = scores[first] - scores[second] + controls @ effects + Normal(0, deviation)
    logit      = slope * preference + bias * side + favour * own
    P(the first wins) = expit(logit - margin),  P(the second wins) = expit(-logit - margin)

A tie has the rest of the probability, which is that of a win times that of a loss times
`exp(2 margin) - 1`. Given Pólya-Gamma variables, everything but the margins is then normal. Each
spread is drawn with what it spreads integrated out, or in both parameterizations.

References:
    Rao and Kupper (1967). Ties in paired-comparison experiments: a generalization of the
    Bradley-Terry model. Journal of the American Statistical Association 62(317).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.compile import compiled, inner
from dicast._utils.numerics.polya_gamma import draw_polya_gamma
from dicast.models._comparisons.design import Design, Rows
from dicast.models._comparisons.linear import solve


class LogNormal(NamedTuple):
    median: float
    sd: float

    def __call__(self, log: float) -> float:
        """The log density of the log, up to a constant."""
        return -(((log - math.log(self.median)) / self.sd) ** 2) / 2


SCORE_SD, DEVIATION = LogNormal(1.0, 0.6), LogNormal(1.5, 0.7)
SLOPE_SD, BIAS_SD = LogNormal(0.4, 0.6), LogNormal(0.4, 0.8)
MARGIN, MARGIN_SD = LogNormal(0.5, 1.2), LogNormal(0.7, 0.6)
_PREFERENCE, _SLOPE, _BIAS, _FAVOUR = range(4)


class Terms(NamedTuple):
    """What a verdict's probabilities are made of. The first is by pair, and the rest by rater."""

    preference: Floats
    slope: Floats
    bias: Floats
    favour: Floats
    margin: Floats


@dataclass
class State:
    terms: Terms  # changed in place
    coefficients: Floats  # the scores, and then the controls' effects
    deviation: float
    score_sd: float = SCORE_SD.median
    slope_sd: float = SLOPE_SD.median
    bias_mean: float = 0.0
    bias_sd: float = BIAS_SD.median
    margin_mean: float = math.log(MARGIN.median)  # of the logs, as is the next
    margin_sd: float = MARGIN_SD.median

    @classmethod
    def first(cls, design: Design, deviation: float, rng: Generator) -> "State":
        rows, count = design.rows, design.per_rater
        votes = np.bincount(rows.pair, rows.outcome) / (np.bincount(rows.pair) + 1)
        ties = np.bincount(rows.rater, rows.outcome == 0) + 2 * np.mean(rows.outcome == 0)
        margin = 2 * np.arctanh((ties / (count + 2)).clip(1e-3, 0.9)) * design.has_ties
        terms = Terms(1.5 * deviation * votes, 1 + 0 * count, 0 * count, 0 * count, margin)
        size = design.contestants + len(design.units)
        sd = math.exp(rng.normal(0, 0.3))
        tied = design.has_repeats and not design.has_cycles
        return cls(terms, np.zeros(size), math.sqrt(2) * sd if tied else deviation, sd)


def sweep(design: Design, state: State, rng: Generator) -> None:
    terms, raters = state.terms, len(design.per_rater)
    augmented, by_rater = np.empty((2, len(design.rows.pair))), np.zeros((3, raters))
    _augment(rng, design.rows, terms, augmented, by_rater)

    def normal_terms(which: int) -> tuple[Floats, Floats]:
        """The precision and the linear term of the log likelihood of each entry of one term."""
        sums = np.zeros((2, len(terms[which])))
        _add_normal_terms(which, design.rows, terms, augmented, sums)
        return sums[0], sums[1] + sums[0] * terms[which]

    if design.has_ties:
        _update_margins(state, design.per_rater, by_rater, rng)
    _update_scores(design, state, *normal_terms(_PREFERENCE), rng)
    if raters > 1:
        precision, pull = normal_terms(_SLOPE)
        state.slope_sd = _draw_spread(precision, pull - precision, state.slope_sd, SLOPE_SD, rng)
        terms.slope[:] = _draw_effects(precision, pull, 1.0, state.slope_sd, rng)
        _rescale(design, state, rng)
    if design.has_sides:
        precision, pull = normal_terms(_BIAS)
        centred = pull - precision * state.bias_mean
        state.bias_sd = _draw_spread(precision, centred, state.bias_sd, BIAS_SD, rng)
        shrink = 1 / (1 + state.bias_sd**2 * precision)
        state.bias_mean = float(_draw_effects(shrink @ precision, shrink @ pull, 0.0, 1.0, rng))
        terms.bias[:] = _draw_effects(precision, pull, state.bias_mean, state.bias_sd, rng)
    if design.has_own.any():
        terms.favour[:] = design.has_own * _draw_effects(*normal_terms(_FAVOUR), 0.0, 1.0, rng)


def _update_scores(
    design: Design, state: State, precision: Floats, pull: Floats, rng: Generator
) -> None:
    """The deviations are integrated out until the end."""
    edges, edge, size = design.edges, design.edge, design.contestants
    if design.has_repeats and design.has_cycles:
        centred = pull - precision * edges.differences(state.coefficients)[edge]
        state.deviation = _draw_spread(precision, centred, state.deviation, DEVIATION, rng)
    share = design.weight / (1 + state.deviation**2 * precision)
    weight, total = (np.asarray(np.bincount(edge, share * x), float) for x in (precision, pull))
    prior = np.append(np.full(size, state.score_sd**-2), np.ones(len(design.units)))
    # The solution of equations that are perturbed like this is a draw from the normal posterior.
    noises = [np.sqrt(x) * rng.standard_normal(len(x)) for x in (weight, prior)]
    x = solve(edges, weight, total + noises[0], prior, noises[1], state.coefficients)

    state.coefficients = x
    tied = design.has_repeats and not design.has_cycles
    if not tied:
        _update_score_sd(design, state, weight, total, rng)
    mean = edges.differences(state.coefficients)[edge]
    state.terms.preference[:] = mean
    if design.has_repeats:
        state.terms.preference[:] = _draw_effects(precision, pull, mean, state.deviation, rng)
    if tied:
        _update_tied_sd(design, state, precision, pull, rng)


def _update_score_sd(
    design: Design, state: State, weight: Floats, total: Floats, rng: Generator
) -> None:
    """`weight` and `total` are the normal terms of each edge."""
    edges, scores = design.edges, state.coefficients[: design.contestants]
    sd = _draw_sd(len(scores), float(scores @ scores), state.score_sd, SCORE_SD, rng)
    gaps = scores[edges.first] - scores[edges.second]
    pull = total - weight * (edges.differences(state.coefficients) - gaps)
    state.score_sd = _draw_scale(weight, pull, gaps / sd, sd, rng)
    scores *= state.score_sd / sd


def _update_tied_sd(
    design: Design, state: State, precision: Floats, pull: Floats, rng: Generator
) -> None:
    """Without cycles a pair's deviation is taken to be as large as the gap of two scores."""
    edges, scores = design.edges, state.coefficients[: design.contestants]
    preference = state.terms.preference
    own = preference - edges.differences(state.coefficients)[design.edge]
    squares = float(scores @ scores + own @ own / 2)
    sd = _draw_sd(len(scores) + len(own), squares, state.score_sd, SCORE_SD, rng)
    scaled = own + (scores[edges.first] - scores[edges.second])[design.edge]
    state.score_sd = _draw_scale(
        precision, pull - precision * (preference - scaled), scaled / sd, sd, rng
    )
    state.deviation = math.sqrt(2) * state.score_sd
    preference += (state.score_sd / sd - 1) * scaled
    scores *= state.score_sd / sd


def _rescale(design: Design, state: State, rng: Generator) -> None:
    """Multiply the slopes and divide the preferences alike, which only the priors notice."""
    slope, effects = state.terms.slope, state.coefficients[design.contestants :]
    total, squares, effect_squares = slope.sum(), slope @ slope, effects @ effects

    def log_density(log: float) -> float:
        factor = math.exp(log)
        value = (factor * total - factor**2 * squares / 2) / state.slope_sd**2
        value += (len(slope) - len(effects)) * log - effect_squares / factor**2 / 2
        if design.has_repeats and design.has_cycles:
            value += DEVIATION(math.log(state.deviation) - log)
        return float(value + SCORE_SD(math.log(state.score_sd) - log))

    factor = math.exp(_slice(log_density, 0.0, rng))
    state.terms.slope[:] *= factor
    state.terms.preference[:] /= factor
    state.coefficients /= factor
    state.score_sd, state.deviation = state.score_sd / factor, state.deviation / factor


def _update_margins(state: State, count: Floats, by_rater: Floats, rng: Generator) -> None:
    """Each by Metropolis, and then the mean and the spread of their logs, centred and not."""
    ties, precision, pull = by_rater
    pull = pull - (count + ties) / 2

    def likelihood(logs: Floats) -> Floats:
        margin = np.exp(logs.clip(-50, 50))
        for_ties = ties * (2 * margin + np.log(-np.expm1(-2 * margin)))
        return np.asarray(for_ties + margin * (pull - precision * margin / 2))

    logs, mean, sd = np.log(state.terms.margin), state.margin_mean, state.margin_sd
    for _ in range(3):
        new = logs + 2 * rng.standard_normal(len(logs)) / np.sqrt(2 * ties + sd**-2)
        gain = (
            likelihood(new)
            - likelihood(logs)
            + ((logs - mean) ** 2 - (new - mean) ** 2) / sd**2 / 2
        )
        logs = np.where(-rng.standard_exponential(len(logs)) < gain, new, logs)
    given = np.array(len(logs) / sd**2), np.array(logs.sum() / sd**2)
    mean = float(_draw_effects(*given, math.log(MARGIN.median), MARGIN.sd, rng))
    sd = _draw_sd(len(logs), np.square(logs - mean).sum(), sd, MARGIN_SD, rng)
    unit = (logs - mean) / sd
    if len(logs) > 1:
        mean = _slice(lambda m: MARGIN(m) + likelihood(m + sd * unit).sum(), mean, rng)
        sd = _slice_log(
            lambda s: MARGIN_SD(s) + likelihood(mean + math.exp(s) * unit).sum(), sd, rng
        )
    state.terms.margin[:], state.margin_mean, state.margin_sd = np.exp(mean + sd * unit), mean, sd


def _draw_effects(
    precision: Floats, pull: Floats, mean: Floats | float, sd: float, rng: Generator
) -> Floats:
    total = precision + sd**-2
    return np.asarray(
        (pull + mean / sd**2 + np.sqrt(total) * rng.standard_normal(np.shape(total))) / total
    )


def _draw_sd(count: int, squares: float, sd: float, prior: LogNormal, rng: Generator) -> float:
    """The standard deviation of so many effects, given the sum of their `squares`."""
    return _slice_log(lambda s: prior(s) - count * s - squares / math.exp(2 * s) / 2, sd, rng)


def _draw_scale(precision: Floats, pull: Floats, unit: Floats, sd: float, rng: Generator) -> float:
    """The scores' standard deviation, given effects that are it times `unit`."""
    slope, curvature = float(unit @ pull), float(precision @ unit**2)
    return _slice_log(
        lambda s: SCORE_SD(s) + slope * math.exp(s) - curvature * math.exp(2 * s) / 2, sd, rng
    )


def _draw_spread(
    precision: Floats, pull: Floats, sd: float, prior: LogNormal, rng: Generator
) -> float:
    """The standard deviation of effects with a mean of zero, which are integrated out."""
    return _slice_log(lambda s: prior(s) + _log_marginal(precision, pull, math.exp(2 * s)), sd, rng)


def _slice_log(log_density: Callable[[float], float], value: float, rng: Generator) -> float:
    """For a positive `value`, with the density of its log."""
    return math.exp(_slice(log_density, math.log(value), rng))


def _slice(log_density: Callable[[float], float], at: float, rng: Generator) -> float:
    """One step of slice sampling, in a bracket two wide that only shrinks."""
    level, left = log_density(at) - rng.standard_exponential(), at - 2 * rng.random()
    right = left + 2
    while right - left > 1e-12:
        if log_density(new := left + (right - left) * rng.random()) > level:
            return new
        left, right = (new, right) if new < at else (left, new)
    return at


@compiled
def _log_marginal(precision: Floats, pull: Floats, variance: float) -> float:
    total: float = 0.0
    product = 1.0
    for at in range(len(pull)):
        factor = 1 + variance * precision[at]
        total += variance * pull[at] ** 2 / factor
        product *= factor
        if product > 1e200:  # one log then serves many terms
            total, product = total - math.log(product), 1.0
    return float(total - math.log(product)) / 2


@inner
def _logit(rows: Rows, terms: Terms, row: int) -> float:
    rater = rows.rater[row]
    value: float = terms.slope[rater] * terms.preference[rows.pair[row]]
    value += terms.bias[rater] * rows.side[row] + terms.favour[rater] * rows.own[row]
    return value


@compiled
def _augment(rng: Generator, rows: Rows, terms: Terms, augmented: Floats, by_rater: Floats) -> None:
    """A verdict gets its two variables' sum and difference, and a rater the margin's terms."""
    for row in range(len(rows.pair)):
        rater, outcome, logit = rows.rater[row], rows.outcome[row], _logit(rows, terms, row)
        win, loss = 0.0, 0.0
        for sign in range(-1 if outcome <= 0 else 1, 2 if outcome >= 0 else 0, 2):
            loss, win = win, draw_polya_gamma(rng, sign * logit - terms.margin[rater])
        if outcome < 0:
            loss, win = win, 0.0
        augmented[0, row], augmented[1, row] = win + loss, win - loss
        by_rater[0, rater] += outcome == 0
        by_rater[1, rater] += win + loss
        by_rater[2, rater] += (win - loss) * logit


@compiled
def _add_normal_terms(
    which: int, rows: Rows, terms: Terms, augmented: Floats, sums: Floats
) -> None:
    for row in range(len(rows.pair)):
        pair, at = rows.pair[row], rows.rater[row]
        gradient = rows.outcome[row] / 2 + terms.margin[at] * augmented[1, row]
        gradient -= augmented[0, row] * _logit(rows, terms, row)
        if which == _PREFERENCE:
            factor, at = terms.slope[at], pair
        elif which == _SLOPE:
            factor = terms.preference[pair]
        else:
            factor = float(rows.side[row] if which == _BIAS else rows.own[row])
        sums[0, at] += augmented[0, row] * factor * factor
        sums[1, at] += gradient * factor
