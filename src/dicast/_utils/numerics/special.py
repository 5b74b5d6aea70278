"""Special functions of arrays. SciPy has some of them, but is slow to import and to call."""

import numpy as np

from dicast._utils.arrays import Floats

LOG_TINY = -690.0
"""The floor of a log probability: its exponential is still a normal double."""
_SHORT_ROW, _MANY_ROWS = 7, 500


def across(operation: np.ufunc, values: Floats) -> Floats:
    """The `operation` along the last axis, which is kept. NumPy is slow to reduce short rows."""
    if not 1 < values.shape[-1] <= _SHORT_ROW or values.size < _MANY_ROWS * values.shape[-1]:
        return np.asarray(operation.reduce(values, axis=-1, keepdims=True))
    found: Floats = operation(values[..., 0], values[..., 1])
    for column in range(2, values.shape[-1]):
        operation(found, values[..., column], out=found)
    return found[..., None]


def softmax(logits: Floats) -> Floats:
    """Probabilities along the last axis."""
    odds: Floats = np.exp(logits - across(np.maximum, logits))
    odds /= across(np.add, odds)
    return odds


def log_softmax(logits: Floats) -> Floats:
    """Log probabilities along the last axis, none of them below `LOG_TINY`."""
    shifted = np.maximum(logits - logits.max(axis=-1, keepdims=True), LOG_TINY)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def normalised(weights: Floats) -> Floats:
    """`weights` scaled to sum to one along the last axis."""
    return np.asarray(weights / across(np.add, weights))


def dirichlet_expectations(weights: Floats, prior: Floats) -> tuple[Floats, float]:
    """For Dirichlet rows: the means of the logs, and the summed divergence from `prior`."""
    from scipy.special import digamma, gammaln

    totals = weights.sum(axis=-1, keepdims=True)
    logs = digamma(weights) - digamma(totals)
    ours = gammaln(totals).sum() - gammaln(weights).sum()
    theirs = (gammaln(prior.sum(axis=-1)).sum() - gammaln(prior).sum()) * weights.size / prior.size
    return logs, float(ours - theirs + ((weights - prior) * logs).sum())
