"""Fits comparisons: runs the chains, and then lets any gold correct what the raters share."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.comparisons import Comparisons, RankEstimates, RankPosterior
from dicast._data.posterior import Estimate
from dicast._engine.diagnostics import assess
from dicast._engine.run import Run
from dicast._engine.runner import run_chains
from dicast._engine.threads import in_background
from dicast._utils.arrays import Floats, Integers, Singles
from dicast.models._comparisons.design import Design
from dicast.models._comparisons.gold import impute
from dicast.models._comparisons.sampler import State, Terms, sweep
from dicast.models._comparisons.verdicts import (
    Means,
    attenuation,
    expected_preferences,
    guarded_slopes,
    outcome_probabilities,
    reliabilities,
)

_SWEEPS, _VERDICT_SWEEPS = (100, 500), 2**24  # the fewest and the most, and their product between
_LARGE, _WARMUP = 200_000, 0.25  # past so many verdicts, two chains and not four
_KEPT, _FEWEST_DRAWS, _GOLD_DRAWS = 2**23, 100, 400  # the first is contestants or raters x draws
_WATCHED = 3  # so many contestants' scores are judged for convergence

ONE_ORDER = (
    "The contestants were hardly ever shown in another order, so a preference for a side cannot be "
    "told from one for a contestant, and is part of the scores. Show some pairs both ways round."
)


class _Draw(NamedTuple):
    """One kept state. All but the last two are on the scale of one verdict's log odds."""

    coefficients: Singles
    bias: Singles
    favour: Singles
    raw: Singles  # (slope, bias, favour, margin) x rater
    scale: Floats  # the deviation, what is left of a logit beside it, and the typical slope


class _Chain(NamedTuple):
    state: State
    rng: Generator
    draws: list[_Draw]
    traces: list[list[float]]
    preference: Floats  # of each pair, summed over the sweeps after warm-up


def effort(data: Comparisons, run: Run) -> tuple[int, int]:
    """The numbers of chains and of sweeps."""
    sweeps = int(np.clip(_VERDICT_SWEEPS // len(data), *_SWEEPS))
    return run.chains or (4 if len(data) <= _LARGE else 2), run.sweeps or sweeps


def fit_comparisons(data: Comparisons, run: Run) -> RankPosterior:
    design, (chains, sweeps) = in_background(partial(Design.of, data), run), effort(data, run)
    warmup, size = int(_WARMUP * sweeps), max(design.contestants, 4 * len(data.raters))
    every = max(chains * (sweeps - warmup) // max(_KEPT // size, _FEWEST_DRAWS), 1)
    watched = np.argsort(-data.per_contestant(slice(None)), kind="stable")[:_WATCHED]

    def step(number: int, done: int, chain: _Chain) -> tuple[int, _Chain]:
        sweep(design, chain.state, chain.rng)
        if done >= warmup:
            draw = _record(data, design, chain.state)
            chain.preference[:] += draw.scale[2] * chain.state.terms.preference
            chain.traces.append(_watch(design, draw, watched))
            if (sweeps - 1 - done) % every == 0:
                chain.draws.append(draw)
        return done + 1, chain

    deviation, streams = _first_deviation(design), [run.stream(0, at) for at in range(chains)]
    first = [
        _Chain(State.first(design, deviation, rng), rng, [], [], np.zeros(len(design.edge)))
        for rng in streams
    ]
    done = run_chains(step, first, sweeps, run, "Sampling")
    names = [
        "spread_of_the_scores",
        "position_bias",
        *(f"score_{at + 1}" for at in range(len(watched))),
    ]
    traces = dict(zip(names, np.array([x.traces for x in done]).transpose(2, 0, 1), strict=True))
    if not design.has_sides:
        del traces["position_bias"]
    draws = _Draw._make(
        map(np.array, zip(*(x for chain in done for x in chain.draws), strict=True))
    )
    preference = np.mean([chain.preference for chain in done], axis=0) / (sweeps - warmup)
    del done, first
    warnings = [ONE_ORDER] * (bool(data.by_verdict.side.any()) and not design.has_sides)
    return RankPosterior(
        _estimates(data, design, draws, preference, run), assess(traces, 0, 1), traces, warnings
    )


def _first_deviation(design: Design) -> float:
    """From the correlation of verdicts on one pair, which is that of the signs of two normals."""
    if not design.has_repeats:
        return 0.0
    rows = design.rows
    count, total, squares = (np.bincount(rows.pair, rows.outcome**power) for power in range(3))
    agreement = (total**2 - squares).sum() / (((count - 1) * squares).sum() + 5)
    shared = min(max(math.sin(math.pi / 2 * agreement), 0.2), 0.97)
    return 1.7 * math.sqrt(shared / (1 - shared) / 2)


def _centred(data: Comparisons, coefficients: np.ndarray) -> Singles:
    component, found = data.component, coefficients.astype(np.float32)
    scores = found[: len(component)]
    scores -= (np.bincount(component, scores) / np.bincount(component))[component]
    return found


def _record(data: Comparisons, design: Design, state: State) -> _Draw:
    """Only the products of the slopes and the preferences are identified, signs included."""
    _, slope, bias, favour, margin = state.terms
    left, share = attenuation(slope * state.deviation), design.per_rater / design.per_rater.sum()
    typical = math.copysign(share @ np.abs(slope), share @ slope)
    factor = float(share @ np.abs(slope * left)) / abs(typical)
    return _Draw(
        _centred(data, state.coefficients * typical * factor),
        (bias * left).astype(np.float32),
        (favour * left).astype(np.float32),
        np.array([slope / typical, bias, favour, margin], np.float32),
        np.array([state.deviation * abs(typical), factor, typical]),
    )


def _watch(design: Design, draw: _Draw, watched: Integers) -> list[float]:
    scores = draw.coefficients[: design.contestants]
    bias = np.average(draw.bias, weights=design.per_rater)
    return list(map(float, [scores.std(), bias, *scores[watched]]))


def _estimates(
    data: Comparisons, design: Design, draws: _Draw, fitted: Floats, run: Run
) -> RankEstimates:
    """`fitted` is each pair's mean preference, with its own deviation."""
    coefficients, (deviation, factor, _) = draws.coefficients, draws.scale.mean(axis=0)
    preference = design.edges.differences(coefficients.mean(axis=0, dtype=np.float64))[design.edge]
    terms = Terms(fitted, *draws.raw.mean(axis=0, dtype=np.float64))
    dependence, guarded = guarded_slopes(data, design, terms)
    shift = guarded - terms.slope
    terms = terms._replace(preference=preference / factor, slope=terms.slope + dependence * shift)
    means = Means(terms, deviation)
    verdicts = in_background(partial(outcome_probabilities, data, design, means), run)
    if len(data.random_gold):
        count = int(np.clip(_KEPT // len(data) // 2 * 2, _FEWEST_DRAWS, _GOLD_DRAWS))
        found = impute(data, design, verdicts, expected_preferences(data, preference), count, run)
        coefficients = np.array([_centred(data, each) for each in found.coefficients])
        verdicts, reliability = found.verdicts.astype(np.float32), found.reliability
    else:
        slope, bias, _, margin = draws.raw.swapaxes(0, 1)
        slope[run.stream(2).random(len(slope)) < dependence] += shift.astype(np.float32)
        reliability = reliabilities(slope, bias, margin, means.grid()[means.grid() > 0])
    scores, effects = np.split(coefficients, [design.contestants], axis=1)
    return RankEstimates(
        np.ascontiguousarray(scores.T),
        verdicts,
        np.array(Estimate.of(effects)).reshape(3, -1) / design.units,
        np.array(Estimate.of(reliability)),
        np.where(design.has_sides, Estimate.of(draws.bias), np.nan),
        np.where(design.has_own, Estimate.of(draws.favour), np.nan),
    )
