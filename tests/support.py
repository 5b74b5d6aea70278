"""What several test modules share."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import dicast
from dicast._engine.diagnostics import mixing

SHARED = Path(__file__).resolve().parents[2] / "shared"
NO_SHARED, THOROUGH = "needs the folder ../shared", "runs with --thorough"  # reasons to skip
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=NO_SHARED)

RATINGS_CSV = """item,rater,label
b,ann,cat
b,bob,cat
b,cy,dog
a,ann,dog
a,bob,dog
a,cy,dog
c,ann,cat
c,bob,cat
"""


def fit_quietly(ratings, **options):
    """`dicast.fit` for tests that are not about its warnings; they stay in the summary.

    It takes one thread, since the tests already run on every core.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dicast.DicastWarning)
        return dicast.fit(ratings, progress=False, **{"threads": 1, **options})


def z_score(trace, expected, their_error=0.0):
    """How many Monte Carlo standard errors the mean of a chain's `trace` is from `expected`."""
    trace = np.asarray(trace, float)
    ess = mixing(trace[None]).ess or 1.0
    error = np.sqrt(trace.var() / min(ess, len(trace)) + their_error**2)
    return (trace.mean() - expected) / max(error, 1e-9)


def quietly(verb, data, **options):
    """`dicast.score` or `dicast.rank`, whose warnings stay in the summary."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dicast.DicastWarning)
        return verb(data, progress=False, **options)


def covers(table, name, truth):
    """Whether each of a table's intervals holds the truth."""
    return (table[f"{name}_low"].to_numpy() <= truth) & (truth <= table[f"{name}_high"].to_numpy())
