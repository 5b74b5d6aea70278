"""Geweke's test of the sampler behind `rank`. The prior is simulated from its definition."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from geweke import LIMIT, WARMUP
from scipy.special import expit
from support import z_score

from dicast._io.coding.comparisons import code_comparisons
from dicast._io.options import Layout
from dicast._io.pairs.tables import PairOptions, read_pair_table
from dicast.models._comparisons import sampler
from dicast.models._comparisons.design import Design
from dicast.models._comparisons.linear import Edges, solve

GRAPHS = {"cycles": ["ab", "bc", "ac", "ba"], "no cycles": ["ab", "cd", "bc"]}


def design_of(graph):
    """Two raters, of whom one is a contestant too, see each pair in both orders, or in one."""
    rows = [
        {"item": item, "rater": rater, "left": pair[::way][0], "right": pair[::way][1]}
        | {"label": "tie", "size": way * (item - 0.7)}
        for (item, pair), (rater, way) in product(
            enumerate(GRAPHS[graph]), zip("axx", (1, 1, -1), strict=True)
        )
    ]
    options = PairOptions(control=["size"])
    table = read_pair_table(pl.DataFrame(rows), Layout(), options, print, rated=True)
    design = Design.of(code_comparisons(table, print))
    assert design.has_cycles == (graph == "cycles")
    assert design.has_own.tolist() == [True, False]
    assert design.has_sides
    return design


def from_prior(design, rng):
    def lognormal(median, sd):
        return median * np.exp(sd * rng.standard_normal())

    score_sd, slope_sd, bias_sd = lognormal(1, 0.6), lognormal(0.4, 0.6), lognormal(0.4, 0.8)
    deviation = lognormal(1.5, 0.7) if design.has_cycles else 2**0.5 * score_sd
    bias_mean, margin_mean, margin_sd = (
        rng.normal(),
        np.log(lognormal(0.5, 1.2)),
        lognormal(0.7, 0.6),
    )
    scores, effect, edges = rng.normal(0, score_sd, design.contestants), rng.normal(), design.edges
    mean = (scores[edges.first] - scores[edges.second] + effect * edges.controls[:, 0])[design.edge]
    terms = sampler.Terms(
        rng.normal(mean, deviation),
        rng.normal(1, slope_sd, 2),
        rng.normal(bias_mean, bias_sd, 2),
        rng.normal(size=2) * [1, 0],
        np.exp(rng.normal(margin_mean, margin_sd, 2)),
    )
    spreads = score_sd, slope_sd, bias_mean, bias_sd, margin_mean, margin_sd
    return sampler.State(terms, np.append(scores, effect), deviation, *spreads)


def observe(design, state, rng):
    """New outcomes, and the statistics of the parameters."""
    (preference, slope, bias, favour, margin), (pair, rater, _, side, own) = (
        state.terms,
        design.rows,
    )
    logit = slope[rater] * preference[pair] + bias[rater] * side + favour[rater] * own
    chance = rng.random(len(pair))
    outcome = (chance < expit(logit - margin[rater])) * 1 - (
        1 - chance < expit(-logit - margin[rater])
    )
    spreads = ("deviation", "score_sd", "slope_sd", "bias_sd", "margin_sd")
    centred = {
        **{name: np.log(getattr(state, name)) for name in spreads},
        "score": np.arcsinh(state.coefficients[0]),
        "effect": state.coefficients[-1],
        "preference": np.arcsinh(preference[0]),
        "slope": slope[0] - 1,
        "bias": bias[1],
        "bias_mean": state.bias_mean,
        "favour": favour[0],
        "margin": np.log(margin[0]),
        "margin_mean": state.margin_mean,
    }
    sizes = {f"size of {name}": abs(value) for name, value in centred.items()}
    return outcome.astype(np.int32), centred | sizes | {"ties": np.mean(outcome == 0)}


def failures(graph, sweeps):
    design, rng = design_of(graph), np.random.default_rng(0)
    exact = pl.DataFrame([observe(design, from_prior(design, rng), rng)[1] for _ in range(sweeps)])
    state, sampled = from_prior(design, rng), []
    for _ in range(WARMUP + sweeps):
        outcome, found = observe(design, state, rng)
        sampler.sweep(design._replace(rows=design.rows._replace(outcome=outcome)), state, rng)
        sampled.append(found)
    scores = {
        trace.name: z_score(trace, exact[trace.name].mean(), exact[trace.name].std() / sweeps**0.5)
        for trace in pl.DataFrame(sampled[WARMUP:])
    }
    return {name: round(score, 1) for name, score in scores.items() if abs(score) > LIMIT}


@pytest.mark.parametrize("graph", GRAPHS)
def test_the_sampler_keeps_the_prior(graph, thorough):
    assert failures(graph, 20_000 if thorough else 3_000) == {}


def without_a_jacobian(monkeypatch):
    right = sampler._draw_sd
    monkeypatch.setattr(sampler, "_draw_sd", lambda count, *rest: right(count + 1, *rest))


def with_scores_at_their_mean(monkeypatch):
    def mean(edges, weight, pull, prior, noise, start):
        return solve(edges, weight, pull, prior, 0 * noise, start)

    monkeypatch.setattr(sampler, "solve", mean)


def with_ties_counted_twice(monkeypatch):
    right = sampler._update_margins

    def wrong(state, count, by_rater, rng):
        right(state, count, by_rater * [[2], [1], [1]], rng)

    monkeypatch.setattr(sampler, "_update_margins", wrong)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "damage", [without_a_jacobian, with_scores_at_their_mean, with_ties_counted_twice]
)
def test_a_broken_kernel_is_caught(damage, monkeypatch):
    damage(monkeypatch)
    assert failures("cycles", 3_000)


def test_the_normal_equations_are_solved_on_a_long_chain_of_contestants():
    rng, first = np.random.default_rng(0), np.arange(59, dtype=np.int32)
    edges = Edges(first, first + 1, rng.normal(size=(59, 2)))
    design = np.hstack([np.eye(60)[:-1] - np.eye(60)[1:], edges.controls])
    weight, pull, prior = rng.uniform(1, 1000, 59), rng.normal(0, 100, 59), np.full(62, 0.3)
    exact = np.linalg.solve(design.T * weight @ design + np.diag(prior), design.T @ pull + 1)
    found = solve(edges, weight, pull, prior, np.ones(62), rng.normal(size=62))
    np.testing.assert_allclose(found, exact, atol=0.01)
