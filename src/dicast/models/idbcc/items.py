"""The Gibbs update of a block's labels and memberships."""

import math

import numpy as np
from numpy.random import Generator

from dicast.models.idbcc.likelihood import (
    Lookup,
    Pattern,
    flipped,
    likelihood,
    log_unit,
    lookup_for,
    pattern_of,
)
from dicast.models.idbcc.state import NONE, Items, Plan, Tables
from dicast.models.parts import confusion
from dicast.numerics.arrays import Floats, Integers
from dicast.numerics.compile import compiled, inner
from dicast.numerics.variates import draw_index
from dicast.ratings import UNKNOWN, Block


def start_items(rng: Generator, block: Block, classes: int, features: int) -> Items:
    """Labels from the first guess, and none of the features."""
    labels = confusion.Items.first(rng, block, classes).labels
    chosen = (labels[:, None] == np.arange(classes)).astype(np.float64)
    shape = (len(labels), features)
    return Items(labels, np.arange(features), np.zeros(shape, bool), chosen, np.zeros(shape))


def update_items(
    rng: Generator, tables: Tables, plan: Plan, block: Block, log_prior: Floats, items: Items
) -> float:
    """Update `items` in place.

    Returns the sum over items of `log(1 + odds)`, where `odds` are those of having the feature on
    trial. That feature comes last, so the sum is for the state in which the others are left.
    """
    order = np.roll(np.arange(len(plan.odds)), -plan.trial - 1)
    order, work = order[order != plan.paired], np.empty((2, 2 * log_prior.shape[1]))
    return _update_items(
        rng, lookup_for(tables, block), plan, order, np.exp(log_prior), items, work
    )


@compiled
def _update_items(
    rng: Generator,
    lookup: Lookup,
    plan: Plan,
    order: Integers,
    prior: Floats,
    items: Items,
    work: Floats,
) -> float:
    evidence = 0.0
    for item in range(items.labels.size):
        shares = prior[item if len(prior) > 1 else 0]
        pattern, present, unit = _update_label(rng, lookup, plan, shares, items, item, work)
        for step in range(order.size):
            feature = order[step]
            had, other = items.membership[item, feature], flipped(lookup, pattern, feature)
            otherwise = likelihood(lookup, item, other, items.labels[item], unit)
            having, without = (present, otherwise) if had else (otherwise, present)
            weight = having * plan.odds[feature]
            probability = weight / (weight + without)
            if feature == plan.trial:
                evidence += math.log(1.0 + having * plan.trial_odds / without)
            if plan.anchor[feature] == lookup.block.first + item:
                probability = 1.0
            has = rng.random() < probability
            items.membership[item, feature] = has
            items.membership_probabilities[item, feature] = probability
            if has != had:
                pattern, present = other, otherwise
    return evidence


@inner
def _update_label(
    rng: Generator, lookup: Lookup, plan: Plan, prior: Floats, items: Items, item: int, work: Floats
) -> tuple[Pattern, float, float]:
    """Draw the label with the paired feature; returns the pattern, its likelihood and the unit.

    "The vote is right" and "a feature fooled the raters" are two states that no change of the
    label alone, or of the feature alone, connects when an item has many ratings.
    """
    classes, gold = prior.size, lookup.block.gold[item]
    likelihoods, weights = work[0], work[1]
    paired = plan.paired != NONE and plan.anchor[plan.paired] != lookup.block.first + item
    pattern = pattern_of(lookup, items.membership[item])
    unit = log_unit(lookup, item, pattern, items.labels[item])
    other = flipped(lookup, pattern, plan.paired) if paired else pattern
    had = paired and items.membership[item, plan.paired]
    having, without = (pattern, other) if had else (other, pattern)
    states, total = 2 * classes if paired else classes, 0.0
    for state in range(states):
        has = state >= classes
        label = state - classes if has else state
        weights[state] = 0.0
        if gold == UNKNOWN or gold == label:  # noqa: SIM109
            likelihoods[state] = likelihood(lookup, item, having if has else without, label, unit)
            odds = plan.odds[plan.paired] if has else 1.0
            weights[state] = likelihoods[state] * prior[label] * odds
        total += weights[state]
    chosen, scale, with_feature = draw_index(rng, weights[:states], total), 1.0 / total, 0.0
    for label in range(classes):
        second = weights[classes + label] * scale if paired else 0.0
        items.label_probabilities[item, label] = weights[label] * scale + second
        with_feature += second
    has = chosen >= classes
    items.labels[item] = chosen - classes * int(has)
    if plan.paired != NONE:
        items.membership[item, plan.paired] = has or not paired
        items.membership_probabilities[item, plan.paired] = with_feature if paired else 1.0
    return having if has else without, likelihoods[chosen], unit
