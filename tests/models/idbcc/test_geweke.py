"""Geweke's test of the whole sweep, births and deaths included.

Drawing new ratings from the model after every sweep must leave the parameters distributed as their
prior. The prior is simulated here from its definition, with none of the sampler's code.
"""

from functools import partial

import numpy as np
from scipy.special import softmax
from support import z_score

from dicast.engine.chain import Sweep, advance, start
from dicast.engine.run import Run
from dicast.models import IdBCC
from dicast.models.idbcc import baseline, buffet, sampler
from dicast.models.idbcc.state import columns_of
from dicast.ratings import Ratings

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
LIMIT = 4.0  # standard errors
EYE = np.eye(CLASSES, dtype=bool)


def answers_from(rng, logits, effects, membership, labels):
    rows = logits[RATER, labels[ITEM]]
    rows = rows + np.einsum("rk,krj->rj", membership[ITEM], effects[:, RATER, labels[ITEM]])
    return (rows + rng.gumbel(size=rows.shape)).argmax(axis=1)


def statistics(draw, answers):
    membership, positive, labels = draw["membership"], draw["positive"], draw["labels"]
    sizes, right = membership.sum(axis=0), answers == labels[ITEM]
    chances = softmax(draw["logits"], axis=2)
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
        "accuracy": chances[:, EYE].mean(),
        "spread of accuracy": chances[:, EYE].mean(axis=1).std(),
        "size of logits": np.abs(draw["logits"]).mean(),
        "first share squared": draw["shares"][0] ** 2,
        "equal labels": labels[0] == labels[-1],
        "right answers": right.mean(),
        "right with a negative feature": (
            right * membership[ITEM][:, ~positive].any(axis=1)
        ).mean(),
        **draw["pooled"],
    }


def pooled_statistics(terms):
    skill, population, ability, lean, deviation, variances = terms
    return {
        "skill": skill[0],
        "size of population": np.abs(population).mean(),
        "size of ability": np.abs(ability).mean(),
        "size of lean": np.abs(lean).mean(),
        "size of deviation": np.abs(deviation).mean(),
        **{f"log variance {index}": np.log(value) for index, value in enumerate(variances)},
    }


def inverse_gamma(rng, shape, scale):
    while (value := scale / rng.gamma(shape)) > 100:
        pass
    return value


def buffet_columns(rng, concentration):
    """The restaurant metaphor: take each dish as it is popular, then try some new ones."""
    columns = []
    for customer in range(ITEMS):
        for column in columns:
            column[customer] = rng.random() < column.sum() / (customer + 1)
        for _ in range(rng.poisson(concentration / (customer + 1))):
            columns.append(np.arange(ITEMS) == customer)
    return columns


def from_prior(rng, pooled):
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
        variances = [inverse_gamma(rng, *prior[:2]) for prior in baseline.VARIANCE_PRIORS]
        centre, spread = baseline.expected_skill(CLASSES), baseline.SKILL_VARIANCE**0.5
        while (skill := rng.normal(centre, spread)) < 0:
            pass
        population = rng.normal(0, baseline.POPULATION_VARIANCE**0.5, (CLASSES, CLASSES))
        ability, lean, deviation = (
            rng.normal(0, value**0.5, (RATERS, *[CLASSES] * depth))
            for depth, value in enumerate(variances)
        )
        logits = (skill + ability)[:, None, None] * EYE + population + lean[:, None] + deviation
        extra = pooled_statistics(([skill], population, ability, lean, deviation, variances))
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
        "pooled": extra,
    }


def from_state(state, pooled):
    raters, features = state.raters, state.raters.settled_features()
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
        "pooled": pooled_statistics(raters.baseline) if pooled else {},
    }


def observe(rng, draw):
    answers = answers_from(
        rng, *(draw[key] for key in ("logits", "effects", "membership", "labels"))
    )
    return answers, statistics(draw, answers)


def geweke(sweeps, *, pooled=True, blocks=1, **settings):
    """The z-score of each statistic."""
    rng, run = np.random.default_rng(0), Run()
    exact = [observe(rng, from_prior(rng, pooled))[1] for _ in range(sweeps // 2)]
    prior = {} if pooled else {"baseline": "paper", "class_shares": "equal"}
    names = (range(ITEMS), range(RATERS), range(CLASSES))
    ratings = Ratings.of((ITEM, RATER, np.zeros_like(ITEM)), names)
    chain = IdBCC(**{**SETTINGS, **prior, **settings})._sampler(ratings)
    state, sampled = start(chain, ratings.split(blocks), run, 0), []
    for number in range(200 + sweeps):
        state = advance(
            chain, ratings.split(blocks), state, Sweep(number, 0), partial(run.stream, 0)
        )
        answers, found = observe(rng, from_state(state, pooled))
        ratings = Ratings.of((ITEM, RATER, answers), names)
        sampled.append(found)
    scores = {}
    for name in exact[0]:
        values = np.array([row[name] for row in exact], float)
        error = values.std() / len(values) ** 0.5
        scores[name] = z_score([row[name] for row in sampled[200:]], values.mean(), error)
    return scores


def failures(scores):
    return {name: round(score, 1) for name, score in scores.items() if abs(score) > LIMIT}


def test_the_default_sampler_keeps_the_prior():
    assert failures(geweke(16_000)) == {}


def test_it_does_so_in_several_blocks_and_under_the_papers_prior():
    assert failures(geweke(10_000, pooled=False, blocks=3)) == {}


def test_the_papers_birth_is_close_where_the_variance_is_small(monkeypatch):
    monkeypatch.setitem(SETTINGS, "variance_scale", 0.5)
    # At most one birth an item is a fair truncation only where births are rare.
    monkeypatch.setitem(SETTINGS, "concentration", 0.1)
    monkeypatch.setitem(SETTINGS, "negative_concentration", 0.15)
    assert failures(geweke(6_000, pooled=False, blocks=2, births="taylor")) == {}


def test_a_birth_that_ignores_the_number_of_features_is_caught(monkeypatch):
    ratio = buffet.log_birth_ratio
    monkeypatch.setattr(buffet, "log_birth_ratio", lambda *a: ratio(*a) + np.log(min(a[2], 2)))
    assert "negative features" in failures(geweke(4_000, pooled=False))


def test_memberships_that_ignore_the_anchors_wait_are_caught(monkeypatch):
    plan = buffet.plan_memberships
    monkeypatch.setattr(
        buffet, "plan_memberships", lambda rng, f, c: plan(rng, f, c._replace(wait=0 * c.wait))
    )
    assert "singletons" in failures(geweke(4_000, pooled=False))


def test_the_papers_miscounted_variance_is_caught(monkeypatch):
    """Counting fewer entries in the shape than there are squares in the rate."""
    entries = sampler.free_entries
    monkeypatch.setattr(sampler, "free_entries", lambda *a: entries(*a)[:, :, 1:])
    assert "log variance" in failures(geweke(3_000, pooled=False))


def test_wrong_poisson_rates_for_the_baseline_are_caught(monkeypatch):
    update = sampler.update_pooled
    monkeypatch.setattr(
        sampler,
        "update_pooled",
        lambda rng, terms, m: update(rng, terms, m._replace(expected=0.5 * m.expected)),
    )
    assert "accuracy" in failures(geweke(2_000))
