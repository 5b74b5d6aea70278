"""Whether chains have converged, judged only on quantities that no ordering of features affects."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dicast.numerics.arrays import Floats
from dicast.numerics.mixing import ess, rhat

RHAT_LIMIT = 1.1
DISPUTE_GAP = 0.5
"""An item is disputed when two chains' probabilities of some class differ by more than this."""
DISPUTED_LIMIT = 0.01
_FEWEST_DRAWS = 20


class Mixing(NamedTuple):
    """Rank-normalised split R-hat and bulk effective sample size; None if they cannot be had."""

    rhat: float | None
    ess: float | None


class Convergence(NamedTuple):
    converged: bool
    disputed_share: float
    quantities: dict[str, Mixing]
    warnings: list[str]


def mixing(trace: Floats) -> Mixing:
    """The mixing of one quantity, from its values as chains x draws."""
    if trace.shape[1] < _FEWEST_DRAWS or not np.ptp(trace) > 0:
        return Mixing(None, None)
    # R-hat needs two chains. The halves of a single one can still show drift.
    half = trace.shape[1] // 2
    chains = trace if len(trace) > 1 else trace[0, : 2 * half].reshape(2, half)
    found = rhat(chains)
    if not math.isfinite(found):  # chains that never move
        found = 99.0 if np.ptp(chains.mean(axis=1)) > np.std(trace) else 1.0
    return Mixing(min(found, 99.0), ess(trace))


def count_disputed(label_probabilities: Sequence[Floats]) -> int:
    """The number of items on which chains differ, from each chain's probabilities."""
    return int(np.count_nonzero(np.ptp(label_probabilities, axis=0).max(axis=1) > DISPUTE_GAP))


def assess(traces: Mapping[str, Floats], disputed: int, items: int) -> Convergence:
    """The verdict on `traces`, each chains x draws, and on how many `items` are `disputed`."""
    quantities = {name: mixing(trace) for name, trace in traces.items()}
    share, chains = disputed / items, len(next(iter(traces.values())))
    rhats = {name: found.rhat for name, found in quantities.items() if found.rhat is not None}
    worst = max(rhats, key=rhats.__getitem__, default=None)
    messages = []
    if min(trace.shape[1] for trace in traces.values()) < _FEWEST_DRAWS:
        messages.append("There were too few sweeps to check convergence. Run more sweeps.")
    elif share > DISPUTED_LIMIT:
        messages.append(
            f"The chains disagree on the labels of {disputed:,} of {items:,} items. Their "
            "answers are averaged, so those items get a low confidence, and another seed may "
            "label them differently. More chains and sweeps will steady the result."
        )
    elif worst is not None and rhats[worst] > RHAT_LIMIT:
        agreed = " They agree on nearly all labels, but" if chains > 1 else ""
        subject = "The chains disagree" if agreed else "The chain drifts"
        messages.append(
            f"{subject} on the {worst.replace('_', ' ')} (R-hat {rhats[worst]:.2f}, where up to "
            f"{RHAT_LIMIT} is good).{agreed or ' So'} what is said of raters and items "
            "is approximate. More sweeps may help."
        )
    return Convergence(not messages, share, quantities, messages)
