"""The items' moves, births and deaths against a posterior that is summed exactly.

The baseline and each sign's effects are held fixed. A state is then the labels, and how many
features of each sign have each of the seven possible columns over three items. Under the buffet
process those counts are independent Poisson variables, which is equation 5 of the paper.
"""

import itertools
import math
from functools import cache, partial

import numpy as np
import pytest
from geweke import split
from scipy.special import log_softmax
from support import z_score

from dicast._data.ratings import Ratings
from dicast._engine.chain import Sweep, advance, start
from dicast._engine.run import Run
from dicast.models import IdBCC
from dicast.models.idbcc import buffet, hamiltonian, jumps, sampler, state
from dicast.models.idbcc.coordinates import Space
from dicast.models.idbcc.state import columns_of

ANSWERS = np.array([[0, 0, 0, 0], [0, 1, 1, 0], [1, 1, 0, 1]])  # item x rater
ITEMS, RATERS = ANSWERS.shape
_rng = np.random.default_rng(0)
BASELINE = _rng.normal(0, 0.5, (RATERS, 2, 2)) + 1.5 * np.eye(2)
EFFECTS = {
    True: _rng.uniform(0.5, 2, (RATERS, 2, 2)) * np.eye(2),
    False: _rng.uniform(0.5, 2, (RATERS, 2, 2)) * (1 - np.eye(2)),
}
CONCENTRATION = {True: 0.25, False: 0.35}
MOST_FEATURES = 6  # more have a prior probability of 1.5e-4


@cache
def exact():
    kinds = [
        (sign, np.array(column))
        for sign in (True, False)
        for column in itertools.product((0, 1), repeat=ITEMS)
        if any(column)
    ]
    rates = [
        CONCENTRATION[sign] / (column.sum() * math.comb(ITEMS, column.sum()))
        for sign, column in kinds
    ]

    @cache
    def by_label(item, good, bad):
        logits = BASELINE + good * EFFECTS[True] + bad * EFFECTS[False]
        return np.exp(log_softmax(logits, axis=2)[np.arange(RATERS), :, ANSWERS[item]].sum(axis=0))

    total, sums = 0.0, 0.0
    for count in range(MOST_FEATURES + 1):
        for chosen in itertools.combinations_with_replacement(range(len(kinds)), count):
            features_of = np.zeros((2, ITEMS), int)
            for kind in chosen:
                features_of[int(kinds[kind][0])] += kinds[kind][1]
            rows = np.array(
                [by_label(n, features_of[1, n], features_of[0, n]) for n in range(ITEMS)]
            )
            weight = rows.sum(axis=1).prod() * math.prod(
                rates[kind] ** chosen.count(kind) / math.factorial(chosen.count(kind))
                for kind in set(chosen)
            )
            good = sum(kinds[kind][0] for kind in chosen)
            total += weight
            sums += weight * np.array(
                [*rows[:, 1] / rows.sum(axis=1), *features_of.flat, good, count]
            )
    return sums / total


@pytest.fixture(autouse=True)
def fixed_raters(monkeypatch):
    def effects(rng, positive, *_):
        return np.array([EFFECTS[sign] for sign in positive]).reshape(-1, RATERS, 2, 2)

    monkeypatch.setattr(buffet, "draw_effects", effects)
    monkeypatch.setattr(sampler, "update_effects", lambda rng, c, b, features, v: (features, None))
    monkeypatch.setattr(
        sampler, "update_separate", lambda rng, b, *_: b._replace(deviation=BASELINE)
    )
    monkeypatch.setattr(sampler.Sampler, "_rescale", lambda self, rng, c, now: (now, (0.0, None)))


@pytest.fixture
def only_jumps(monkeypatch):
    """The Hamiltonian move changes only the weights, and nothing else adds or removes features."""

    def masses(target, space, tuning):
        vector, mass = space.zeros()
        vector[:], mass.logit_weight[:] = np.inf, 1.0
        return vector

    def unsheared(positive, centring, twin=state.NONE):
        return Space(positive, 0 * centring, twin, mean_effect=0.0)

    def baseline(rng, terms, *_):
        return terms._replace(skill=np.ones(1), deviation=BASELINE - np.eye(2))

    monkeypatch.setattr(hamiltonian, "masses", masses)
    monkeypatch.setattr(hamiltonian, "Space", unsheared)
    monkeypatch.setattr(hamiltonian, "_FIRST_STEP_SIZE", 0.7)
    monkeypatch.setattr(hamiltonian, "_JUMP_DURATION", 3.0)
    monkeypatch.setattr(sampler, "update_pooled", baseline)
    monkeypatch.setattr(buffet, "propose", lambda rng, features, plan, *_: (features, plan))


def largest_z_score(sweeps, blocks=1, baseline="paper"):
    item, rater = np.indices(ANSWERS.shape).reshape(2, -1)
    ratings = Ratings.of((item, rater, ANSWERS.ravel()), (range(ITEMS), range(RATERS), range(2)))
    chain = IdBCC(
        concentration=CONCENTRATION[True],
        negative_concentration=CONCENTRATION[False],
        baseline=baseline,
        class_shares="equal",
    )._sampler(ratings)
    run, parts, rows = Run(), split(ratings, blocks), []
    state = start(chain, parts, run, 0)
    for number in range(100 + sweeps):
        state = advance(chain, parts, state, Sweep(number, 0), partial(run.stream, 0))
        features = state.raters.active_features()
        has = np.concatenate(
            [columns_of(items.membership, items.serial, features.serial) for items in state.items]
        )
        rows.append(
            [
                *np.concatenate([items.label_probabilities[:, 1] for items in state.items]),
                *has[:, ~features.positive].sum(axis=1),
                *has[:, features.positive].sum(axis=1),
                features.positive.sum(),
                len(features.positive),
            ]
        )
    traces = np.array(rows[100:]).T
    return max(abs(z_score(trace, mean)) for trace, mean in zip(traces, exact(), strict=True))


def test_the_chain_has_the_exact_posterior(thorough):
    assert largest_z_score(16_000 if thorough else 5_000) < 4


@pytest.mark.thorough
def test_it_does_so_in_blocks_and_with_every_feature_tabulated(monkeypatch):
    monkeypatch.setattr(sampler, "tabulate", lambda *a: state.tabulate(*a[:3], 10**6, a[4]))
    assert largest_z_score(8_000, blocks=3) < 4


def test_a_birth_that_forgets_the_items_without_the_feature_is_caught(monkeypatch):
    ratio = buffet.log_birth_ratio
    monkeypatch.setattr(buffet, "log_birth_ratio", lambda *a: ratio(*a) - math.log1p(-a[0]))
    assert largest_z_score(4_000) > 4


@pytest.mark.thorough
def test_a_likelihood_with_halved_effects_is_caught(monkeypatch):
    def halved(baseline, odds, *rest):
        return state.tabulate(baseline, odds**0.5, *rest)

    monkeypatch.setattr(sampler, "tabulate", halved)
    assert largest_z_score(4_000) > 4


def test_the_hamiltonian_jumps_alone_have_the_exact_posterior(only_jumps, thorough):
    assert largest_z_score(10_000 if thorough else 4_000, 2, baseline="pooled") < 4


@pytest.mark.thorough
def test_a_jump_that_miscounts_the_features_is_caught(only_jumps, monkeypatch):
    ratio = jumps.log_birth_ratio
    monkeypatch.setattr(jumps, "log_birth_ratio", lambda rate, count: ratio(rate, count + 2))
    assert largest_z_score(3_000, baseline="pooled") > 4


@pytest.mark.thorough
def test_a_complement_that_favours_one_sign_is_caught(only_jumps, favoured_complement):
    assert largest_z_score(4_000, baseline="pooled") > 4
