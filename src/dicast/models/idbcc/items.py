"""The Gibbs update of a block's labels and memberships."""

import math

import numpy as np
from numpy.random import Generator

from dicast.models.idbcc.likelihood import log_likelihood, pattern_of
from dicast.models.idbcc.state import NONE, Items, Plan, Tables
from dicast.numerics.arrays import Floats, Integers
from dicast.numerics.compile import compiled, inner
from dicast.numerics.variates import draw_index
from dicast.ratings import UNKNOWN, Block, count_votes


def start_items(rng: Generator, block: Block, classes: int, features: int) -> Items:
    """Labels from the vote, with ties broken at random, and none of the features."""
    votes = count_votes(block, classes)
    winners = (votes + 0.5 * rng.random(votes.shape)).argmax(axis=1)
    labels = np.where(block.gold == UNKNOWN, winners, block.gold).astype(np.int32)
    chosen = (labels[:, None] == np.arange(classes)).astype(np.float64)
    shape = (len(labels), features)
    return Items(labels, np.arange(features), np.zeros(shape, bool), chosen, np.zeros(shape))


@compiled
def update_items(
    rng: Generator, tables: Tables, plan: Plan, block: Block, log_prior: Floats, items: Items
) -> float:
    """Update `items` in place.

    Returns the sum over items of `log(1 + odds)`, where `odds` are those of having the feature on
    trial. That feature comes last, so the sum is for the state in which the others are left.
    """
    features, classes = plan.log_odds.size, log_prior.shape[1]
    rare = np.empty(features + 1, np.int64)
    work = np.empty((2, 2 * classes))
    evidence = 0.0
    for item in range(items.labels.size):
        prior = log_prior[item if len(log_prior) > 1 else 0]
        present = _update_label(rng, tables, plan, block, prior, items, item, rare, work)
        for step in range(features):
            feature = (plan.trial + 1 + step) % features
            if feature == plan.paired:
                continue
            had = items.membership[item, feature]
            items.membership[item, feature] = not had
            pattern = pattern_of(tables, items.membership, item, rare)
            flipped = log_likelihood(tables, block, item, pattern, rare, items.labels[item])
            gain = present - flipped if had else flipped - present
            probability = 1.0 / (1.0 + math.exp(-gain - plan.log_odds[feature]))
            if feature == plan.trial:
                log_odds = gain + plan.trial_log_odds
                evidence += max(log_odds, 0.0) + math.log1p(math.exp(-abs(log_odds)))
            if plan.anchor[feature] == block.first + item:
                probability = 1.0
            has = rng.random() < probability
            items.membership[item, feature] = has
            items.membership_probabilities[item, feature] = probability
            present = present if has == had else flipped
    return evidence


@inner
def _update_label(
    rng: Generator,
    tables: Tables,
    plan: Plan,
    block: Block,
    log_prior: Floats,
    items: Items,
    item: int,
    rare: Integers,
    work: Floats,
) -> float:
    """Draw the label together with the paired feature; returns the new log likelihood.

    "The vote is right" and "a feature fooled the raters" are two states that no change of the
    label alone, or of the feature alone, connects when an item has many ratings.
    """
    classes, gold = log_prior.size, block.gold[item]
    likelihood, weight = work[0], work[1]
    paired = plan.paired != NONE and plan.anchor[plan.paired] != block.first + item
    states = 2 * classes if paired else classes
    top = -math.inf
    for has in range(2 if paired else 1):
        if paired:
            items.membership[item, plan.paired] = has == 1
        pattern = pattern_of(tables, items.membership, item, rare)
        offset = plan.log_odds[plan.paired] if has else 0.0
        for label in range(classes):
            state = has * classes + label
            weight[state] = -math.inf
            if gold == UNKNOWN or gold == label:  # noqa: SIM109
                likelihood[state] = log_likelihood(tables, block, item, pattern, rare, label)
                weight[state] = likelihood[state] + log_prior[label] + offset
            top = max(top, weight[state])
    total = 0.0
    for state in range(states):
        weight[state] = math.exp(weight[state] - top)
        total += weight[state]
    chosen = draw_index(rng, weight[:states], total)
    with_feature = 0.0
    for label in range(classes):
        second = weight[classes + label] if paired else 0.0
        items.label_probabilities[item, label] = (weight[label] + second) / total
        with_feature += second
    items.labels[item] = chosen - classes if chosen >= classes else chosen
    if plan.paired != NONE:
        items.membership[item, plan.paired] = chosen >= classes or not paired
        items.membership_probabilities[item, plan.paired] = with_feature / total if paired else 1.0
    return float(likelihood[chosen])
