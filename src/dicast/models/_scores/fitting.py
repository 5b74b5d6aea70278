"""Fits scores: the consensus, then gold, then what draws of the true scores say of all the rest."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.groups import GroupEstimates, Grouping, RaterGroups
from dicast._data.posterior import INTERVAL, NORMAL_MARGIN
from dicast._data.scores import ScoreEstimates, ScorePosterior, Scores
from dicast._engine.run import Run
from dicast._engine.threads import in_background
from dicast._utils.arrays import Codes, Floats
from dicast._utils.compile import compiled
from dicast.models._groups.lean import Pairs
from dicast.models._groups.sums import GroupSums
from dicast.models._scores.calibration import Calibration, calibrate
from dicast.models._scores.consensus import (
    ITERATIONS,
    Consensus,
    Standardized,
    find_consensus,
    own_scores,
)
from dicast.models._scores.lines import Lines, Moments

_DRAWS, _ENTRIES = (200, 1000), 2**22  # the fewest and the most, and items x draws between those
_RATER_DRAWS, _ENTRIES_AT_ONCE, _POOLING_STEPS = (50, 200), 2**19, 20
_SEVERAL = 1.5  # raters on an item, where copies and families count once
_LEAST_LEAN = 0.1  # of the scores' standard deviation
_END_OF_SCALE = 0.005  # a highest or lowest score that so many share ends the scale

NO_OVERLAP = (
    "No item has two raters, so nothing but gold can show their offsets and their noise. Have "
    "some items scored twice, or give gold."
)


class _Sums(NamedTuple):
    """What one pass over the draws of the true scores gathers."""

    items: Floats  # (mean, standard deviation) x item
    groups: GroupSums
    raters: Floats  # rater x (t, tt, ty) x draw
    pairs: Floats  # the same for the pairs of a rater and a group
    spread: Floats  # (t, tt) x draw, over the items


def fit_scores(scores: Scores, run: Run) -> ScorePosterior:
    data, grouping = Standardized.of(scores), Grouping.of(scores)
    group = np.zeros(len(scores.items), np.int32) if grouping is None else grouping.group
    overlap = bool(((np.diff(data.item) == 0) & (np.diff(data.rater) != 0)).any())
    several = data.by_item(data.weight).max() > _SEVERAL
    found = find_consensus(data, group, run) if several else own_scores(data)
    checked = overlap or len(scores.random_gold) > 0
    work = partial(_conclude, scores, data, found, grouping, run.stream(0), checked=checked)
    warnings = [NO_OVERLAP] * (not checked and len(scores.raters) > 1)
    if not found.converged:
        warnings.append(f"The raters' lines had not settled after {ITERATIONS} iterations.")
    return in_background(work, run)._replace(warnings=warnings)


def _conclude(
    scores: Scores,
    data: Standardized,
    found: Consensus,
    grouping: Grouping | None,
    rng: Generator,
    *,
    checked: bool,
) -> ScorePosterior:
    items = len(scores.items)
    most = max(items, 0 if grouping is None else 8 * len(grouping.level))
    draws = int(np.clip(_ENTRIES // most // 2 * 2, *_DRAWS))
    truth = calibrate(data, found, grouping, scores.gold, draws, rng)
    sizes = np.bincount(truth.group)
    raters = Pairs.busiest(scores.per_rater, len(sizes))[: 0 if grouping is None else None]
    pairs = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), len(sizes))
    if len(raters) and checked:
        pairs = Pairs.of(
            raters, Pairs.tally(raters, len(sizes), data.rater, truth.group[data.item])
        )
    question = np.arange(items, dtype=np.int32) if grouping is None else grouping.question
    sums = _gather(data, found, truth, pairs, question, rng, checked=checked)

    mean, sd = truth.unit * sums.items
    score = truth.centre + mean + NORMAL_MARGIN * np.outer([0, -1, 1], sd)
    score = np.where(np.isnan(scores.gold), score.clip(*_ends_of_scale(scores)), scores.gold)
    spread = float(np.sqrt(np.mean(sums.items[1] ** 2) + np.var(sums.items[0].clip(-10, 10))))
    means = sums.groups.means(sizes, spread, rng)
    groups = GroupEstimates(
        truth.centre + truth.unit * means.mean,
        truth.unit * means.unchecked,
        (truth.centre + truth.unit * means.draws.astype(np.float64)),
    )
    overall = np.quantile(sizes @ groups.draws[:, 0] / items, INTERVAL)
    lines = _rater_lines(data, found, truth, sums, rng)
    mean = np.append(sizes @ groups.mean / items, overall)
    outliers = data.by_rater(found.inlier < 0.5).astype(np.int64)
    estimates = ScoreEstimates._make([score, mean, *np.where(checked, lines, np.nan), outliers])
    by_group = _rater_groups(data, found, truth, pairs, sums, rng) if len(pairs.code) else None
    return ScorePosterior(estimates, None if grouping is None else groups, by_group)


def _ends_of_scale(scores: Scores) -> tuple[float, float]:
    """The lowest and the highest score, where scores pile up at them and no gold lies beyond."""
    value, gold = scores.by_score.value, scores.gold[scores.random_gold]
    low, high = value.min(), value.max()
    if low == high or (gold < low).any() or (gold > high).any():
        return -np.inf, np.inf
    ends = (
        np.count_nonzero(value == end) > max(_END_OF_SCALE * len(value), 5) for end in (low, high)
    )
    lowest, highest = np.where(list(ends), [low, high], [-np.inf, np.inf])
    return lowest, highest


def _gather(
    data: Standardized,
    found: Consensus,
    truth: Calibration,
    pairs: Pairs,
    question: Codes,
    rng: Generator,
    *,
    checked: bool,
) -> _Sums:
    """Without gold the raters are held against the consensus, and not against the truth."""
    (groups, draws), items, raters = truth.draws.bias.shape, len(question), data.rater.max() + 1
    few = int(np.clip(_ENTRIES // max(raters, len(pairs.code)) // 2, *_RATER_DRAWS))
    sums = _Sums(
        np.empty((2, items)),
        GroupSums.zeros(groups, 1, draws),
        np.zeros((raters, 3, few)),
        np.zeros((len(pairs.code), 3, few)),
        np.zeros((2, few)),
    )
    pair, seed = np.full(len(data.y), -1, np.int32), int(rng.integers(2**63))
    rows, codes = pairs.find(data.rater, truth.group[data.item])
    pair[rows] = codes
    gold, starts = not np.isnan(truth.gold).all(), np.append(data.first, len(data.y))
    for first in range(0, items, size := _ENTRIES_AT_ONCE // draws):
        part = slice(first, last := min(first + size, items))
        mean, sd = truth.given_coefficients(part)
        sums.items[:, part] = mean.mean(axis=1), np.sqrt(mean.var(axis=1) + (sd**2).mean(axis=1))
        noise = rng.standard_normal((len(mean), draws // 2))
        noise = np.hstack([noise, -noise])
        t = mean + sd * noise if checked else found.score[part, None]
        sums.groups.add_values(t[:, None], truth.group[part], question[part], seed)
        if not gold:
            t = found.unblended[part, None] + np.sqrt(found.variance[part, None]) * noise[:, :few]
        t, own = np.ascontiguousarray(t[:, :few]), slice(starts[first], starts[last])
        sums.spread[:] += t.clip(-10, 10).sum(axis=0), np.square(t.clip(-10, 10)).sum(axis=0)
        for total, code in ((sums.raters, data.rater), (sums.pairs, pair)):
            _add_moments(
                total, code[own], data.item[own] - first, data.y[own], found.inlier[own], t
            )
    return sums


@compiled
def _add_moments(
    total: Floats, code: Codes, item: Codes, y: Floats, weight: Floats, truth: Floats
) -> None:
    for row in range(len(code)):
        if code[row] >= 0:
            own, t, w, value = total[code[row]], truth[item[row]], weight[row], y[row]
            for draw in range(len(t)):
                own[0, draw] += w * t[draw]
                own[1, draw] += w * t[draw] * t[draw]
                own[2, draw] += w * t[draw] * value


def _rater_lines(
    data: Standardized, found: Consensus, truth: Calibration, sums: _Sums, rng: Generator
) -> Floats:
    """(Offset, slope, noise, correlation) x (estimate, low, high) x rater, in the user's units."""
    n, y, yy = (data.by_rater(found.inlier * data.y**power) for power in range(3))
    t, tt, ty = sums.raters.transpose(1, 2, 0)
    lines = Lines.first(len(n), found.disagreement**2, 1e-8)
    expected = Moments(n, y, yy, t.mean(axis=0), tt.mean(axis=0), ty.mean(axis=0))
    for _ in range(_POOLING_STEPS):
        lines = lines.updated(expected)
    offset, slope, noise = lines.draw(Moments(n, y, yy, t, tt, ty), rng)
    if np.isnan(truth.gold).all():
        # The consensus leans on the rater, and that share of the information is missing.
        free, logs = (1 - found.leverage).clip(0.1), np.log(noise)
        offset, slope = (x.mean(0) + (x - x.mean(0)) / np.sqrt(free) for x in (offset, slope))
        noise = np.exp(logs.mean(0) + (logs - logs.mean(0)) / free)
    mean, square = sums.spread[:, :, None] / len(truth.gold)
    signal = slope * np.sqrt((square - mean**2).clip(0))
    error = data.centre + data.unit * (offset + slope * mean) - truth.centre - truth.unit * mean
    draws = (
        error,
        slope * data.unit / truth.unit,
        noise * data.unit,
        signal / np.hypot(signal, noise),
    )
    return np.quantile(draws, (0.5, *INTERVAL), axis=1).swapaxes(0, 1)


def _rater_groups(
    data: Standardized,
    found: Consensus,
    truth: Calibration,
    pairs: Pairs,
    sums: _Sums,
    rng: Generator,
) -> RaterGroups:
    rows, pair = where = pairs.find(data.rater, truth.group[data.item])
    weight, ratio = found.inlier[rows], truth.unit / data.unit
    n, y, yy = (np.bincount(pair, weight * data.y[rows] ** k)[:, None] for k in range(3))
    t, tt, ty = sums.pairs.swapaxes(0, 1)
    gap = (y - ratio * t) / (n := n.clip(1e-9))
    left = (yy - 2 * ratio * ty + ratio**2 * tt - n * gap**2).clip(0) + found.disagreement**2
    gap += np.sqrt(left / n.clip(1) ** 2) * rng.standard_normal(gap.shape)
    error = np.quantile(data.centre - truth.centre + data.unit * gap, (0.5, *INTERVAL), axis=1).T
    tame = np.where(found.inlier < 0.5, found.score[data.item], data.y).clip(-10, 10)
    moments = pairs.moments(where, (data.item, data.rater), tame)
    return pairs.describe(error, moments[None], _LEAST_LEAN, data.unit)
