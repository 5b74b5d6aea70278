"""Maps from unconstrained parameters, on which samplers move, to constrained values."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from dicast._utils.arrays import Flags, Floats
from dicast._utils.compile import compiled
from dicast._utils.errors import InputError, quoted

Linearized = tuple[Floats, float, Callable[[Floats], Floats]]
_SUM_TOLERANCE = 1e-6
_Entry = TypeVar("_Entry", bound=np.generic)


class Transform(Protocol):
    """Parameters and values lie along the last axis of an array."""

    names: tuple[str, ...]
    """Of the unconstrained parameters, which may be fewer than the values."""
    n_values: int

    def constrain(self, free: Any, xp: Any = np) -> tuple[Any, Any]:
        """The values and the log Jacobian. `xp` is NumPy, or JAX's version of it."""

    def linearize(self, free: Floats) -> Linearized:
        """`constrain` for one vector, with the chain rule as a function.

        That takes a log density's gradient by the values, and returns the gradient by the
        unconstrained parameters of the log density plus the log Jacobian.
        """

    def unconstrain(self, values: Floats, name: str) -> Floats:
        """The inverse of `constrain`. A value on a boundary, which has none, is moved inside."""


class Bounds:
    """Each value by itself: by exp for one bound, and by expit for two."""

    def __init__(self, names: Sequence[str], lower: Floats, upper: Floats) -> None:
        self.names, self.n_values, self._lower, self._upper = tuple(names), len(names), lower, upper
        _refuse(~(lower < upper), names, "lower must be below upper, but is not for")
        below, above = np.isfinite(lower), np.isfinite(upper)
        self._bounded, self._both = below | above, below & above
        self.any = bool(self._bounded.any())
        self._origin = np.where(below, lower, np.where(above, upper, 0.0))
        self._range = np.where(self._both, upper - lower, np.where(above, -1.0, 1.0))
        self._log_range = float(np.log(np.abs(self._range)).sum())
        self._table = np.array([self._origin, self._range, 1.0 * below + above])

    def constrain(self, free: Any, xp: Any = np) -> tuple[Any, Any]:
        if not self.any:
            return free, 0.0
        log_share = log_slope = self._bounded * free
        if self._both.any():
            log_share = xp.where(self._both, -xp.logaddexp(0.0, -free), log_share)
            log_slope = log_share + self._both * (log_share - free)
        values = xp.where(self._bounded, self._origin + self._range * xp.exp(log_share), free)
        return values, self._log_range + log_slope.sum(axis=-1)

    def linearize(self, free: Floats) -> Linearized:
        if not self.any:
            return free, 0.0, lambda gradient: gradient
        terms = np.empty((4, self.n_values))
        log_jacobian = self._log_range + _bounded_terms(self._table, free, terms)
        return terms[0], log_jacobian, lambda gradient: gradient * terms[1] + terms[2]

    def jacobian_terms(self, free: Floats) -> Floats:
        """The Jacobian's diagonal, and the first and minus the second derivative of its log."""
        terms = np.empty((4, self.n_values))
        _bounded_terms(self._table, free, terms)
        return terms[1:]

    def unconstrain(self, values: Floats, name: str) -> Floats:
        inside = (self._lower <= values) & (values <= self._upper) & np.isfinite(values)
        _refuse(~inside, self.names, f"{name} must be finite and within the bounds, but is not for")
        with np.errstate(all="ignore"):
            share = (values - self._origin) / self._range
            free = np.log(share) - np.where(self._both, np.log1p(-share), 0.0)
        return np.where(self._bounded, np.where(np.isfinite(free), free, 0.0), values)


@compiled
def _bounded_terms(table: Floats, free: Floats, terms: Floats) -> float:
    """Fill `terms` with the values and `jacobian_terms`. Return the log Jacobian's varying part.

    NumPy would take longer over this than over most users' gradients.
    """
    log_jacobian = 0.0
    for i in range(len(free)):
        origin, width, n_bounds = table[0, i], table[1, i], table[2, i]
        share, slope, log_gradient, curvature = free[i], 1.0, 0.0, 0.0
        if n_bounds == 1:
            share = slope = math.exp(free[i])
            log_gradient = 1.0
            log_jacobian += free[i]
        elif n_bounds == 2:
            odds = math.exp(-abs(free[i]))
            share, slope = (1.0 if free[i] > 0 else odds) / (1 + odds), odds / (1 + odds) ** 2
            log_gradient, curvature = 1 - 2 * share, 2 * slope
            log_jacobian -= abs(free[i]) + 2 * math.log1p(odds)
        terms[0, i], terms[1, i] = origin + width * share, width * slope
        terms[2, i], terms[3, i] = log_gradient, curvature
    return log_jacobian


class Simplex:
    """Rows of `length` positive values that sum to one, by stick breaking. Zeros give equal values.

    Each unconstrained parameter is the log odds of one value against the mean of those after it.
    The Jacobian is that of all values but a row's last, as a Dirichlet density assumes.
    """

    def __init__(self, names: Sequence[str], length: int) -> None:
        self._all_names, self.n_values, self._length = names, len(names), length
        self.names = tuple(name for index, name in enumerate(names, 1) if index % length)
        self._shift = np.log(np.arange(length - 1, 0, -1))

    def constrain(self, free: Any, xp: Any = np) -> tuple[Any, Any]:
        logs = _flat(self._logs(free, xp)[0])
        return xp.exp(logs), logs.sum(axis=-1)

    def linearize(self, free: Floats) -> Linearized:
        logs, log_shares = self._logs(free, np)
        values = np.exp(logs)

        def pull_back(gradient: Floats) -> Floats:
            by_logs = gradient.reshape(values.shape) * values + 1
            return _flat(by_logs[:, :-1] - np.exp(log_shares) * _tail_sums(by_logs)[:, :-1])

        return _flat(values), logs.sum(), pull_back

    def unconstrain(self, values: Floats, name: str) -> Floats:
        rows = _rows(values, self._length)
        valid = (rows >= 0) & (np.abs(rows.sum(axis=-1, keepdims=True) - 1) <= _SUM_TOLERANCE)
        message = f"{name} must be positive and sum to one in a simplex, but does not for"
        _refuse(~_flat(valid), self._all_names, message)
        with np.errstate(all="ignore"):
            free = np.log(rows[..., :-1] / _tail_sums(rows)[..., 1:]) + self._shift
        return _flat(np.where(np.isfinite(free), free, 0.0))

    def _logs(self, free: Any, xp: Any) -> tuple[Any, Any]:
        """The logs of the values, and of the shares that they take of what is left of the stick."""
        logits = _rows(free, self._length - 1) - self._shift
        log_shares, zero = -xp.logaddexp(0.0, -logits), xp.zeros((*logits.shape[:-1], 1))
        log_left = xp.concatenate([zero, xp.cumsum(log_shares - logits, axis=-1)], axis=-1)
        return log_left + xp.concatenate([log_shares, zero], axis=-1), log_shares


class Ordered:
    """Rows of `length` increasing values, as the running sums of their gaps.

    The sums run up from the lower bound, or down from the upper one if that is the only bound.
    Between two bounds the gaps are a simplex, and with none the first value is its own gap.
    """

    def __init__(self, names: Sequence[str], length: int, lower: float, upper: float) -> None:
        self.names, self.n_values, self._length = tuple(names), len(names), length
        self._lower, self._upper = lower, upper
        _refuse(np.full(len(names), not lower < upper), names, "lower must be below upper for")
        below, above = math.isfinite(lower), math.isfinite(upper)
        self._origin = lower if below else upper if above else 0.0
        self._direction = -1 if above and not below else 1
        self._scale = upper - lower if below and above else self._direction
        self._log_scale = len(names) * math.log(abs(self._scale))
        self._n_gaps = length + (below and above)
        gaps = [""] * (len(names) // length * self._n_gaps)
        self._gaps: Transform
        if below and above:
            self._gaps = Simplex(gaps, self._n_gaps)
        else:
            least = np.zeros(len(gaps))
            least[::length] = 0.0 if below or above else -np.inf
            self._gaps = Bounds(gaps, least, np.full(len(gaps), np.inf))

    def constrain(self, free: Any, xp: Any = np) -> tuple[Any, Any]:
        gaps, log_jacobian = self._gaps.constrain(free, xp)
        return self._sums(gaps), log_jacobian + self._log_scale

    def linearize(self, free: Floats) -> Linearized:
        gaps, log_jacobian, pull_back_gaps = self._gaps.linearize(free)

        def pull_back(gradient: Floats) -> Floats:
            rows = _rows(gradient, self._length)[:, :: self._direction]
            by_gaps = np.zeros((len(rows), self._n_gaps))
            by_gaps[:, : self._length] = self._scale * _tail_sums(rows)
            return pull_back_gaps(_flat(by_gaps))

        return self._sums(gaps), log_jacobian + self._log_scale, pull_back

    def unconstrain(self, values: Floats, name: str) -> Floats:
        rows = _rows(values, self._length)
        valid = np.isfinite(rows) & (rows <= self._upper)
        with np.errstate(all="ignore"):
            valid &= np.diff(rows, prepend=self._lower) >= 0
        message = f"{name} must be finite, increasing and within the bounds, but is not for"
        _refuse(~_flat(valid), self.names, message)
        sums = (rows[..., :: self._direction] - self._origin) / self._scale
        gaps = np.diff(sums, prepend=0.0, append=1.0)[..., : self._n_gaps]
        return self._gaps.unconstrain(_flat(gaps), name)

    def _sums(self, gaps: Any) -> Floats:
        sums = _rows(gaps, self._n_gaps)[..., : self._length].cumsum(axis=-1)
        return _flat((self._origin + self._scale * sums)[..., :: self._direction])


class Concatenation:
    """Several transforms, each of its own run of the parameters."""

    def __init__(self, parts: Sequence[Transform]) -> None:
        self.names = tuple(name for part in parts for name in part.names)
        self.n_values = sum(part.n_values for part in parts)
        self._parts = parts
        self._free = slices([len(part.names) for part in parts])
        self._values = slices([part.n_values for part in parts])

    def constrain(self, free: Any, xp: Any = np) -> tuple[Any, Any]:
        pairs = zip(self._parts, self._free, strict=True)
        values, logs = zip(*(part.constrain(free[..., at], xp) for part, at in pairs), strict=True)
        return xp.concatenate(values, axis=-1), sum(logs)

    def linearize(self, free: Floats) -> Linearized:
        pairs = zip(self._parts, self._free, strict=True)
        values, logs, rules = zip(*(part.linearize(free[at]) for part, at in pairs), strict=True)

        def pull_back(gradient: Floats) -> Floats:
            pairs = zip(rules, self._values, strict=True)
            return np.concatenate([rule(gradient[at]) for rule, at in pairs])

        return np.concatenate(values), sum(logs), pull_back

    def unconstrain(self, values: Floats, name: str) -> Floats:
        pairs = zip(self._parts, self._values, strict=True)
        return np.concatenate([part.unconstrain(values[..., at], name) for part, at in pairs], -1)


def slices(sizes: Sequence[int]) -> list[slice]:
    """Where runs of these sizes lie when they are put end to end."""
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


def _rows(array: Floats, length: int) -> Floats:
    return array.reshape(*array.shape[:-1], -1, length)


def _flat(rows: NDArray[_Entry]) -> NDArray[_Entry]:
    return rows.reshape(*rows.shape[:-2], -1)


def _tail_sums(rows: Floats) -> Floats:
    """The sum of each entry and those after it."""
    return rows[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _refuse(wrong: Any, names: Sequence[str], message: str) -> None:
    if wrong.any():
        columns: Flags = wrong.reshape(-1, len(names)).any(axis=0)
        raise InputError(f"{message} {quoted(np.array(names)[columns])}.")
