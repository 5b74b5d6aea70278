"""Each item's expected accuracy: the chance that a rating of it is right, over all the raters.

It follows from the item's label and features in each draw, so it needs no matching of features.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dicast._data.posterior import Estimate
from dicast._engine.chain import State
from dicast._utils.arrays import Floats, Integers, Singles
from dicast._utils.numerics.special import softmax
from dicast._utils.partitions import map_partitions
from dicast.models.idbcc.counts import group_rows
from dicast.models.idbcc.state import Items, Raters, columns_of

_MOST_RATERS = 256  # of more, an evenly spaced sample stands for all
_MANY_ITEMS = 20_000


def thinning(items: int) -> int:
    """Of how many summarised draws one is kept, to bound the memory."""
    return 1 if items <= _MANY_ITEMS else 4


def of_draw(state: State[Raters, Items], shares: Floats) -> Sequence[Singles]:
    """Each block's values. `shares` has each rater's share of the ratings."""
    raters = np.arange(len(shares))
    if len(shares) > _MOST_RATERS:
        spaced = (np.arange(_MOST_RATERS) + 0.5) / _MOST_RATERS
        raters, times = np.unique(np.searchsorted(shares.cumsum(), spaced), return_counts=True)
        shares = times / _MOST_RATERS
    features = state.raters.active_features()
    terms = state.raters.baseline.logits()[raters], features.effects[:, raters]
    pairs = features.interactions[:, :, raters] if features.interactions.size else None
    return map_partitions(partial(_of_block, features.serial, terms, pairs, shares), state.items)


def _of_block(
    serial: Integers,
    terms: tuple[Floats, Floats],
    pairs: Floats | None,
    shares: Floats,
    items: Items,
) -> Singles:
    membership, (baseline, effects) = columns_of(items.membership, items.serial, serial), terms
    group, first = group_rows(items.labels, membership)
    accuracy = np.empty(len(first), np.float32)
    for label in np.unique(items.labels[first]):
        own = items.labels[first] == label
        has = membership[first[own]].astype(np.float64)
        logits = baseline[:, label] + np.einsum("gk,krj->grj", has, effects[:, :, label])
        if pairs is not None:
            logits[:, :, label] += np.einsum("gk,go,kor->gr", has, has, pairs) / 2
        accuracy[own] = (softmax(logits)[:, :, label] * shares).sum(axis=1)
    return accuracy[group]


def estimate(draws: Sequence[Sequence[Singles]]) -> Estimate:
    return Estimate(*np.concatenate(list(map_partitions(_estimate_block, *draws)), axis=1))


def _estimate_block(*draws: Singles) -> Floats:
    return np.array(Estimate.of(np.array(draws)))
