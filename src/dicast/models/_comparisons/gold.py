"""Gold: a regression of the true outcomes on the verdicts, and the scores of those outcomes.

The regression is centred on what the verdicts alone say. It has a term for each contestant, since
the raters may all overrate one, and for each rater, since some are better than they look. Each of
its draws gives every pair a true outcome, to which the Bradley-Terry model is fitted again.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.comparisons import Comparisons
from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._utils.arrays import Codes, Floats, Singles
from dicast._utils.numerics.special import softmax
from dicast._utils.numerics.variates import draw_rows
from dicast.models._comparisons.design import Design
from dicast.models._comparisons.sampler import State, sweep
from dicast.models.auto.laplace import Mixture, Sample
from dicast.models.auto.regression import Prior

_OUTCOMES = np.array([1, -1, 0], np.int32)
_BIASES = {0.1: 0.25, 0.3: 0.35, 0.7: 0.3, 1.8: 0.1}  # sizes of the contestants' terms, and chances
_RATER_TERMS = {0.5: 0.5, 2.5: 0.5}  # the same for the raters', all together
_SLOPE_SD, _TIE_SD = 0.5, 1.5
_MOST_CONTESTANTS, _MOST_RATERS, _FEWEST_GOLD, _MOST_GOLD = 200, 30, 10, 5_000
_WARMUP, _SWEEPS_A_DRAW = 10, 3  # the first is in draws
_RATER_PRIOR = 6.0  # so many verdicts' worth of the mean reliability


class Imputed(NamedTuple):
    coefficients: Singles  # draw x coefficient, as in the sampler's state
    verdicts: Floats
    reliability: Singles  # draw x rater


class _Regression(NamedTuple):
    offset: Floats  # pair x outcome
    for_first: Singles  # pair x coefficient: terms of the log odds of the first contestant
    for_tie: Floats
    draws: Floats  # draw x coefficient: those of `for_first`, then those of `for_tie`
    biases: Floats  # draw x contestant

    def probabilities(self, data: Comparisons, draw: int) -> Floats:
        own, ties = np.split(self.draws[draw], [self.for_first.shape[1]])
        bias = self.biases[draw]
        odds = (
            self.for_first @ own.astype(np.float32)
            + bias[data.pairs.first]
            - bias[data.pairs.second]
        )
        return softmax(self.offset + np.column_stack([odds / 2, -odds / 2, self.for_tie @ ties]))


def impute(
    data: Comparisons, design: Design, verdicts: Singles, expected: Floats, draws: int, run: Run
) -> Imputed:
    """`expected` is what the raters' scores say of each pair, as log odds."""
    rng, known, rows = run.stream(1), data.random_gold, design.rows
    gold = np.argmax(data.pairs.gold[known, None] == _OUTCOMES, axis=1)
    ties = design.has_ties or bool((gold == 2).any())
    regression = _regress(data, design, verdicts, expected, gold, draws, rng)
    raters, total = len(data.raters), np.zeros_like(regression.offset)
    found = Imputed(
        np.empty((draws, design.contestants + len(design.units)), np.float32),
        total,
        np.empty((draws, raters), np.float32),
    )

    def outcomes(draw: int) -> Codes:
        probabilities = regression.probabilities(data, draw)
        probabilities[known] = np.eye(3)[gold]
        total[:] += probabilities / draws * (draw >= 0)
        return _OUTCOMES.take(draw_rows(rng, probabilities))

    def step(chain: int, done: int, state: State) -> tuple[int, State]:
        truth = outcomes(draw := done - _WARMUP)
        for _ in range(_SWEEPS_A_DRAW):
            sweep(design.with_one_verdict_each(truth, ties=ties), state, rng)
        agrees = rows.outcome * truth[rows.pair]
        right, wrong = (np.bincount(rows.rater, agrees == sign, raters) for sign in (1, -1))
        usual = _RATER_PRIOR * (right.sum() + 1) / (right.sum() + wrong.sum() + 2)
        found.reliability[draw] = rng.beta(right + usual, wrong + _RATER_PRIOR - usual)
        found.coefficients[draw] = state.coefficients  # the warm-up's rows are written again
        return done + 1, state

    first = State.first(design.with_one_verdict_each(outcomes(-1), ties=ties), 0.0, rng)
    run_chains(step, [first], _WARMUP + draws, run, "Learning from gold")
    return found


def _regress(
    data: Comparisons,
    design: Design,
    verdicts: Singles,
    expected: Floats,
    gold: np.ndarray,
    draws: int,
    rng: Generator,
) -> _Regression:
    chosen = np.sort(rng.permutation(len(gold))[:_MOST_GOLD])
    known, rows = data.random_gold[chosen], design.rows
    unseen_ties = 0.0 if design.has_ties else float(np.mean(gold == 2))
    offset = np.log(verdicts + np.array([0, 0, unseen_ties + 1e-30]))
    on_gold = np.bincount(rows.rater[np.isin(rows.pair, known)])
    raters = np.argsort(-on_gold, kind="stable")[
        : min((on_gold >= _FEWEST_GOLD).sum(), _MOST_RATERS)
    ]
    columns = [offset[:, 0] - offset[:, 1], expected, *design.edges.controls[design.edge].T]
    for rater in raters:
        pair, outcome = (x[rows.rater == rater] for x in (rows.pair, rows.outcome))
        count = np.bincount(pair, minlength=len(expected)).clip(1)
        columns.append(np.bincount(pair, outcome, len(expected)) / count)
    for_first, tie = np.array(columns, np.float32).T, offset[:, 2] - offset[:, :2].max(axis=1)
    for_tie = np.column_stack([np.ones(len(tie)), (tie - tie.mean()) * design.has_ties])

    count = data.per_contestant(known)
    fitted = np.argsort(-count, kind="stable")[: min((count > 1).sum(), _MOST_CONTESTANTS)]
    first, second = (x[known, None] == fitted for x in data.pairs[:2])
    own = np.hstack([for_first[known], 0 * for_tie[known], first * 1.0 - second]) / 2
    tied = np.hstack([0 * for_first[known], for_tie[known], 0 * first])
    sample = Sample(offset[known], np.stack([own, -own, tied], axis=1), gold[chosen])

    scale = max(on_gold[raters].sum() / len(known), 1) ** -0.5
    sizes = np.array(list(product(_BIASES, _RATER_TERMS)))
    counts = [2 + len(design.units), len(raters), 1, 1, len(fitted)]
    sds = np.array(
        [np.repeat([_SLOPE_SD, scale * b, _TIE_SD, _SLOPE_SD, a], counts) for a, b in sizes]
    )
    chances = np.outer(list(_BIASES.values()), list(_RATER_TERMS.values())).ravel()
    coefficients, component = Mixture.given(sample, Prior(chances, 0 * sds, sds)).draw(draws, rng)
    biases = sizes[component, :1] * rng.standard_normal((draws, design.contestants))
    shared, biases[:, fitted] = np.split(coefficients, [sum(counts[:-1])], axis=1)
    return _Regression(offset, for_first, for_tie, shared, biases)
