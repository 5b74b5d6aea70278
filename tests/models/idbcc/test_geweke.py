"""Geweke's test of the whole sweep, births and deaths included."""

from functools import partial

import geweke
import numpy as np
import pytest
from geweke import inverse_gamma, pooled_statistics
from scipy.special import softmax

from dicast.models import IdBCC
from dicast.models.idbcc import buffet, hamiltonian, jumps, sampler, state
from dicast.models.idbcc.state import columns_of

ITEMS, RATERS, CLASSES = 5, 3, 3
# Sparse, and with a rater who rates an item twice.
ITEM = np.array([0, 0, 0, 1, 1, 2, 2, 3, 3, 4])
RATER = np.array([0, 1, 2, 0, 1, 1, 2, 0, 0, 2])
SETTINGS = {
    "concentration": 0.4,
    "negative_concentration": 0.6,
    "variance_shape": 5.0,
    "variance_scale": 6.0,
}
EYE = np.eye(CLASSES, dtype=bool)


def answers_from(rng, logits, effects, membership, labels, amounts):
    rows = logits[RATER, labels[ITEM]]
    rows = rows + np.einsum("rk,krj->rj", membership[ITEM], effects[:, RATER, labels[ITEM]])
    has = membership[ITEM].astype(float)
    together = np.einsum("rk,ro,kor->r", has, has, amounts[:, :, RATER]) / 2
    return geweke.categorical(rng, rows + together[:, None] * EYE[labels[ITEM]])


def statistics(draw, answers):
    membership, positive, labels = draw["membership"], draw["positive"], draw["labels"]
    sizes, right = membership.sum(axis=0), answers == labels[ITEM]
    probs = softmax(draw["logits"], axis=2)
    return {
        "positive features": positive.sum(),
        "negative features": (~positive).sum(),
        "singletons": (sizes == 1).sum(),
        "memberships": sizes.sum(),
        "features of the first item": membership[0].sum(),
        "features of the last item": membership[-1].sum(),
        "weights": draw["weights"].sum(),
        "positive effects": draw["effects"][positive].sum(),
        "negative effects": draw["effects"][~positive].sum(),
        "log variance": np.log(draw["variance"]),
        "accuracy": probs[:, EYE].mean(),
        "spread of accuracy": probs[:, EYE].mean(axis=1).std(),
        "size of logits": np.abs(draw["logits"]).mean(),
        "first share squared": draw["shares"][0] ** 2,
        "equal labels": labels[0] == labels[-1],
        "right answers": right.mean(),
        "right with a negative feature": (
            right * membership[ITEM][:, ~positive].any(axis=1)
        ).mean(),
        "interactions": draw["amounts"].sum(),
        "size of raters' interactions": np.abs(draw["amounts"][:, :, :-1]).sum(),
        "size of common interactions": np.abs(draw["amounts"][:, :, -1]).sum(),
        **draw["pooled"],
    }


def buffet_columns(rng, concentration):
    """The restaurant metaphor: take each dish as it is popular, then try some new ones."""
    columns = []
    for customer in range(ITEMS):
        for column in columns:
            column[customer] = rng.random() < column.sum() / (customer + 1)
        for _ in range(rng.poisson(concentration / (customer + 1))):
            columns.append(np.arange(ITEMS) == customer)
    return columns


def interactions_prior(rng, features, spread):
    """Feature x feature x (each rater, and their common amount)."""
    common = rng.normal(0, spread, (features, features, 1))
    amounts = np.dstack([rng.normal(common, spread / 2, (features, features, RATERS)), common])
    amounts *= np.tri(features, k=-1)[:, :, None]
    return amounts + amounts.transpose(1, 0, 2)


def from_prior(rng, pooled, spread):
    variance = inverse_gamma(rng, SETTINGS["variance_shape"], SETTINGS["variance_scale"])
    good = buffet_columns(rng, SETTINGS["concentration"])
    columns = good + buffet_columns(rng, SETTINGS["negative_concentration"])
    positive = np.arange(len(columns)) < len(good)
    effects = np.abs(rng.normal(0, variance**0.5, (len(columns), RATERS, CLASSES, CLASSES)))
    effects *= positive[:, None, None, None] == EYE
    membership = np.array(columns, bool).reshape(-1, ITEMS).T
    extra = {}
    logits = rng.normal(0, variance**0.5, (RATERS, CLASSES, CLASSES))
    shares = np.full(CLASSES, 1 / CLASSES)
    if pooled:
        logits, terms = geweke.pooled_prior(rng, RATERS, CLASSES, sampler.TIGHT_POPULATION)
        extra = pooled_statistics(terms)
        shares = rng.dirichlet(np.ones(CLASSES))
    sizes = membership.sum(axis=0)
    return {
        "variance": variance,
        "positive": positive,
        "effects": effects,
        "membership": membership,
        "weights": rng.beta(sizes, ITEMS - sizes + 1),
        "logits": logits,
        "shares": shares,
        "labels": rng.choice(CLASSES, ITEMS, p=shares),
        "amounts": interactions_prior(rng, len(columns), spread),
        "pooled": extra,
    }


def from_state(state, pooled):
    raters, features = state.raters, state.raters.active_features()
    blocks = [columns_of(items.membership, items.serial, features.serial) for items in state.items]
    return {
        "variance": raters.variance,
        "positive": features.positive,
        "effects": features.effects,
        "membership": np.concatenate(blocks),
        "weights": features.weight,
        "logits": raters.baseline.logits(),
        "shares": raters.label_prior,
        "labels": np.concatenate([items.labels for items in state.items]),
        "amounts": features.interactions
        if features.interactions.size
        else np.zeros((len(features.size), len(features.size), RATERS + 1)),
        "pooled": pooled_statistics(raters.baseline) if pooled else {},
    }


def observe(rng, draw):
    answers = answers_from(
        rng, *(draw[key] for key in ("logits", "effects", "membership", "labels", "amounts"))
    )
    return answers, statistics(draw, answers)


def failures(sweeps, *, pooled=True, blocks=1, **settings):
    prior = {} if pooled else {"baseline": "paper", "class_shares": "equal"}
    model = IdBCC(**{**SETTINGS, **prior, **settings})
    exact = partial(from_prior, pooled=pooled, spread=model.interactions * model.interaction_spread)
    sampled, design = partial(from_state, pooled=pooled), (ITEM, RATER, CLASSES)
    return geweke.failures(model, design, exact, sampled, observe, sweeps, blocks)


def test_the_default_sampler_keeps_the_prior(thorough):
    assert failures(16_000 if thorough else 5_000) == {}


@pytest.mark.thorough
def test_it_does_so_in_several_blocks_and_under_the_papers_prior():
    assert failures(10_000, pooled=False, blocks=3) == {}


@pytest.mark.thorough
def test_the_papers_birth_is_close_where_the_variance_is_small(monkeypatch):
    monkeypatch.setitem(SETTINGS, "variance_scale", 0.5)
    # At most one birth an item is a fair truncation only where births are rare.
    monkeypatch.setitem(SETTINGS, "concentration", 0.1)
    monkeypatch.setitem(SETTINGS, "negative_concentration", 0.15)
    assert failures(6_000, pooled=False, blocks=2, births="taylor") == {}


@pytest.mark.thorough
def test_a_birth_that_ignores_the_number_of_features_is_caught(monkeypatch):
    ratio = buffet.log_birth_ratio
    monkeypatch.setattr(buffet, "log_birth_ratio", lambda *a: ratio(*a) + np.log(min(a[2], 2)))
    assert "negative features" in failures(4_000, pooled=False)


@pytest.mark.thorough
def test_memberships_that_ignore_the_pinned_items_arrival_are_caught(monkeypatch):
    plan = buffet.plan_memberships
    monkeypatch.setattr(
        buffet,
        "plan_memberships",
        lambda rng, f, c: plan(rng, f, c._replace(arrival=0 * c.arrival)),
    )
    assert "singletons" in failures(4_000, pooled=False)


@pytest.mark.thorough
def test_the_papers_miscounted_variance_is_caught(monkeypatch):
    """Counting fewer entries in the shape than there are squares in the rate."""
    entries = sampler.free_entries
    monkeypatch.setattr(sampler, "free_entries", lambda *a: entries(*a)[:, :, 1:])
    assert "log variance" in failures(3_000, pooled=False)


@pytest.mark.thorough
def test_wrong_poisson_rates_for_the_baseline_are_caught(monkeypatch):
    update = sampler.update_pooled
    monkeypatch.setattr(
        sampler,
        "update_pooled",
        lambda rng, terms, m, v: update(rng, terms, m._replace(expected=0.5 * m.expected), v),
    )
    assert "accuracy" in failures(2_000, hamiltonian=False)


@pytest.mark.thorough
def test_it_keeps_the_prior_with_interactions(monkeypatch):
    # One feature is tabulated and the rest are not, so that pairs of every kind occur.
    monkeypatch.setattr(sampler, "tabulate", lambda b, o, w, _, i: state.tabulate(b, o, w, 40, i))
    assert failures(8_000, pooled=False, interactions=True, interaction_spread=1.5) == {}


@pytest.mark.thorough
def test_interactions_that_never_see_a_mistake_are_caught(monkeypatch):
    update = sampler.update_interactions
    monkeypatch.setattr(
        sampler,
        "update_interactions",
        lambda rng, c, *rest: update(rng, c._replace(wrong=0 * c.wrong), *rest),
    )
    assert "interactions" in failures(2_000, pooled=False, interactions=True)


@pytest.fixture
def only_hamiltonian(monkeypatch):
    """No other move changes the features, their effects or the baseline, and so hides a fault."""

    def effects(rng, cells, logits, features, variance):
        return features, None

    monkeypatch.setattr(buffet, "propose", lambda rng, features, plan, *_: (features, plan))
    monkeypatch.setattr(sampler, "update_effects", effects)
    monkeypatch.setattr(sampler, "update_pooled", lambda rng, terms, *_: terms)
    monkeypatch.setattr(hamiltonian, "_FIRST_STEP_SIZE", 0.35)
    monkeypatch.setattr(hamiltonian, "_DURATION", 2.0)
    monkeypatch.setattr(hamiltonian, "_JUMP_DURATION", 3.0)


@pytest.mark.thorough
def test_the_hamiltonian_move_alone_keeps_the_prior(only_hamiltonian):
    assert failures(10_000, blocks=2) == {}


@pytest.mark.thorough
def test_a_jump_with_a_wrong_birth_ratio_is_caught(only_hamiltonian, monkeypatch):
    ratio = jumps.log_birth_ratio
    monkeypatch.setattr(jumps, "log_birth_ratio", lambda *a: ratio(*a) - 1.5)
    assert "negative features" in failures(2_000)


@pytest.mark.thorough
def test_a_complement_that_favours_one_sign_is_caught(only_hamiltonian, favoured_complement):
    assert "negative features" in failures(1_500)


@pytest.mark.thorough
def test_a_trajectory_that_does_not_keep_volume_is_caught(only_hamiltonian, monkeypatch):
    leapfrog = hamiltonian._leapfrog

    def damped(position, momentum, *rest):
        leapfrog(position, momentum, *rest)
        momentum *= 0.95

    monkeypatch.setattr(hamiltonian, "_leapfrog", damped)
    assert "size of deviation" in failures(1_500)
