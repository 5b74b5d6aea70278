"""Comparisons as the sampler takes them, and which of the model's terms they can show."""

import re
from typing import NamedTuple

import numpy as np

from dicast._data.comparisons import Comparisons
from dicast._utils.arrays import Codes, Flags, Floats
from dicast.models._comparisons.linear import Edges, solve

_ORDER_SHOWS = 0.05  # the least share of the sides' variation that the scores do not explain
_SHARED_ANSWER = 1 / 3  # the correlation of two verdicts that have one answer in common
_OF_A_JUDGE = re.compile(r"judge|rater|grader|pair(wise)?|[\W_]+")


class Rows(NamedTuple):
    pair: Codes
    rater: Codes
    outcome: Codes
    side: Codes  # all zero if position bias is not fitted
    own: Codes  # 1 if the first contestant has the rater's name, and -1 if the second has


class Design(NamedTuple):
    rows: Rows
    edges: Edges
    edge: Codes  # of each pair
    weight: Floats  # of each pair in the scores: under 1 where pairs share an answer
    contestants: int
    per_rater: Floats
    units: Floats  # by which the controls were divided
    has_sides: bool
    has_own: Flags  # of each rater
    has_ties: bool
    has_repeats: bool  # whether some pair has several verdicts
    has_cycles: bool  # without them, a pair's own deviation cannot be told from the scores

    @classmethod
    def of(cls, data: Comparisons) -> "Design":
        pairs, verdicts, contestants = data.pairs, data.by_verdict, len(data.contestants)
        units = np.sqrt(np.square(pairs.controls).mean(axis=0))
        units[units == 0] = 1.0
        opens = (np.diff(pairs.first, prepend=-1) != 0) | (np.diff(pairs.second, prepend=-1) != 0)
        opens |= bool(len(units))  # the pairs of two contestants differ in their controls
        edges = Edges(pairs.first[opens], pairs.second[opens], pairs.controls[opens] / units)
        edge = (np.cumsum(opens) - 1).astype(np.int32)
        has_sides = _order_shows(edges, edge[verdicts.pair], verdicts.side, contestants)
        own = _own_contestants(data)[verdicts.rater]
        sign = (own == pairs.first[verdicts.pair]).astype(np.int32)
        sign -= own == pairs.second[verdicts.pair]
        return cls(
            Rows(verdicts.pair, verdicts.rater, verdicts.outcome, verdicts.side * has_sides, sign),
            edges,
            edge,
            _weights(data),
            contestants,
            data.per_rater.astype(np.float64),
            units,
            has_sides,
            np.bincount(verdicts.rater, np.abs(sign)) > 0,
            bool((verdicts.outcome == 0).any()),
            len(verdicts) > len(edge),
            len(edge) > contestants - int(data.component.max()) - 1,
        )

    def with_one_verdict_each(self, outcome: Codes, *, ties: bool) -> "Design":
        """For the pairs' true outcomes."""
        pair, none = np.arange(len(outcome), dtype=np.int32), np.zeros(len(outcome), np.int32)
        return self._replace(
            rows=Rows(pair, none, outcome, none, none),
            per_rater=np.array([float(len(pair))]),
            has_sides=False,
            has_own=np.zeros(1, bool),
            has_ties=ties,
            has_repeats=False,
        )


def _order_shows(edges: Edges, edge: Codes, side: Codes, contestants: int) -> bool:
    """Whether the order varies enough to tell a preference for a side from one for a contestant."""
    if not side.any():
        return False
    count, total = (
        np.bincount(edge, x, len(edges.first)).astype(float) for x in (np.abs(side), side)
    )
    prior = np.full(contestants + edges.controls.shape[1], 1e-3)
    fitted = edges.differences(solve(edges, count, total, prior, 0 * prior, 0 * prior))
    return bool(1 - total @ fitted / count.sum() > _ORDER_SHOWS)


def _own_contestants(data: Comparisons) -> Codes:
    """For each rater the contestant of the same name, or -1. A lone rater has none."""

    def key(name: object) -> str:
        return _OF_A_JUDGE.sub("", str(name).casefold().rpartition("/")[2])

    names = {key(name): code for code, name in enumerate(data.contestants)}
    codes = {name: code for name, code in names.items() if re.search(r"[^\W\d]", name)}
    found = [codes.get(key(name), -1) if len(data.raters) > 1 else -1 for name in data.raters]
    return np.array(found, np.int32)


def _weights(data: Comparisons) -> Floats:
    """One over the design effect of a pair whose answers are in others too, as in a ranking."""
    pairs = data.pairs
    if len(pairs.item) == len(data.items):
        return np.ones(len(pairs.item))
    answers = np.tile(pairs.item.astype(np.int64), 2) * len(data.contestants)
    answers += np.append(pairs.first, pairs.second)
    _, place, count = np.unique(answers, return_inverse=True, return_counts=True)
    return np.asarray(1 / (1 + _SHARED_ANSWER * (count[place].reshape(2, -1).mean(axis=0) - 1)))
