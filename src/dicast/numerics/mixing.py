"""Rank-normalised split R-hat and bulk effective sample size (Vehtari and others, 2021).

They are tested against ArviZ's. Importing those would add two seconds and 100 MB to every fit.
"""

import math

import numpy as np

from dicast.numerics.arrays import Floats


def rhat(trace: Floats) -> float:
    """Of chains x draws: the larger of that for the location and that for the spread."""
    halves = _halves(trace)
    found = []
    for values in (halves, np.abs(halves - np.median(halves))):
        within, pooled = _variances(_normal_scores(values))
        found.append(math.sqrt(pooled / within) if within > 1e-20 else math.nan)
    return max(found)


def ess(trace: Floats) -> float:
    scores = _normal_scores(_halves(trace))
    (within, pooled), draws = _variances(scores), scores.shape[1]
    if not pooled:
        return float(scores.size)
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * draws)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, :draws].mean(axis=0) / draws
    correlation = np.append(1.0, 1 - (within - covariance[1:]) / pooled)
    # Geyer's rule: add pairs of lags for as long as they are positive, and let none rise.
    pairs = correlation[: (draws - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    count = int(np.append(pairs[:-1] <= 0, True).argmax())
    time = 2 * np.minimum.accumulate(pairs[:count]).sum() - 1 + max(correlation[2 * count], 0)
    return float(scores.size / max(time, 1 / math.log10(scores.size)))


def _halves(trace: Floats) -> Floats:
    half = trace.shape[1] // 2
    return np.concatenate([trace[:, :half], trace[:, -half:]])


def _normal_scores(values: Floats) -> Floats:
    from scipy.special import ndtri

    _, place, ties = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    rank = ties.cumsum() - (ties - 1) / 2
    return np.asarray(ndtri((rank - 3 / 8) / (values.size + 1 / 4))[place].reshape(values.shape))


def _variances(chains: Floats) -> tuple[float, float]:
    """Within the chains; and that of the whole, which also has the gaps between them."""
    within, draws = float(chains.var(axis=1, ddof=1).mean()), chains.shape[1]
    return within, within * (draws - 1) / draws + float(chains.mean(axis=1).var(ddof=1))
