"""Bayesian logistic regression, a built-in target that runs compiled."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dicast._utils.arrays import Floats
from dicast._utils.compile import portable, with_loops
from dicast._utils.errors import InputError, counted, quoted, require_between
from dicast._utils.numerics.linear import dot, plus, product, times, transpose_times
from dicast._utils.numerics.special import sigmoid
from dicast.mcmc._density import Density, values_at
from dicast.mcmc._quantities import Arrays, LogLikelihood
from dicast.mcmc._reference import Reference, student_reference
from dicast.mcmc._samples import Samples
from dicast.mcmc._target import Target
from dicast.mcmc._validation import covariates, two_classes

_TAYLOR = tuple(1 / math.factorial(power) for power in range(14, -1, -1))
_BLOCK = 1000
"""The product of this many numbers, each at most two, is still finite."""


class LogisticRegression(Target):
    """The posterior of an intercept, which comes first, and a coefficient for each column of X.

    Args:
        X: Rows x columns, as an array or a pandas or Polars frame. It is not rescaled.
        y: Shape (rows,). 0 and 1, or any two values, of which the later in sorted order is 1.
        prior_sd: The standard deviation of each normal prior, the intercept's included.

    Attributes:
        classes: The two values of y, in sorted order.

    Example:
        >>> from dicast import mcmc
        >>> mcmc.LogisticRegression([[0.2], [1.5], [-0.7]], ["no", "yes", "no"]).names
        ('intercept', 'x[0]')
    """

    _log_concave = True

    def __init__(self, X: ArrayLike, y: ArrayLike, prior_sd: float = 10.0) -> None:  # noqa: N803
        require_between("prior_sd", prior_sd, 1e-100, 1e100)
        rows, self._columns = covariates(X)
        self.classes, outcomes = two_classes(y)
        if len(outcomes) != len(rows):
            raise InputError(f"X has {counted(len(rows), 'row')}, but y has {len(outcomes):,}.")
        if "intercept" in (self._columns or ()):
            raise InputError("An intercept is added for you. Drop the column 'intercept' from X.")
        self.prior_sd = float(prior_sd)
        signed = np.vstack([np.ones(len(rows)), rows.T]) * np.where(outcomes, 1.0, -1.0)
        self._model = LogisticDensity(np.ascontiguousarray(signed), self.prior_sd**-2)
        names = ["intercept", *(self._columns or [f"x[{i}]" for i in range(rows.shape[1])])]
        super().__init__(self._value, names=names, initial=np.zeros(len(names)))

    def predict(self, samples: Samples, X: Any) -> Floats:  # noqa: N803
        """For each row of X, the probability of `classes[1]`, averaged over the posterior."""
        if not isinstance(samples, Samples) or samples.names != self.names:
            raise InputError("predict takes the result of sample() for this model, and then X.")
        rows, _ = covariates(X, self._columns)
        if rows.shape[1] != self.dimension - 1:
            raise InputError(
                f"X must have {counted(self.dimension - 1, 'column')} ({quoted(self.names[1:])}), "
                f"not {rows.shape[1]}. For a single row, pass [row]."
            )
        draws = samples.draws.reshape(-1, self.dimension)
        blocks = np.array_split(rows, len(rows) * len(draws) // 2_000_000 + 1)
        means = [sigmoid(draws[:, 0] + block @ draws[:, 1:].T).mean(axis=1) for block in blocks]
        return np.concatenate(means)

    def _value(self, position: Floats) -> float:
        return float(values_at(self._model, position[None])[0])

    def _density(self, *, with_metric: bool = False) -> Density:
        return self._model

    def _prior(self) -> Reference:
        return student_reference(np.zeros(self.dimension), self.prior_sd * np.eye(self.dimension))

    def _log_likelihood(self, draws: Floats) -> LogLikelihood:
        columns = self._model.columns
        cost = math.prod(draws.shape[:-1]) * columns.shape[1]
        return LogLikelihood(partial(_pointwise, columns, draws), cost)


def _pointwise(columns: Floats, draws: Floats) -> Arrays:
    return {"y": -np.logaddexp(0.0, -draws @ columns)}


class LogisticDensity(NamedTuple):
    """Its metric is the Fisher information X' diag(p (1 - p)) X plus the prior's precision."""

    columns: Floats
    """Coefficients x rows, with the rows of the first class negated: every outcome is then 1."""
    precision: float

    def value(self, position: Floats) -> float:
        return _value_and_residuals(self, position)[0]

    def value_and_gradient(self, position: Floats) -> tuple[float, Floats]:
        log_density, residuals = _value_and_residuals(self, position)
        return log_density, plus(times(self.columns, residuals), -self.precision, position)

    def metric(self, position: Floats) -> Floats:
        weights = _value_and_residuals(self, position)[1]
        for row in range(len(weights)):
            weights[row] *= 1 - weights[row]
        matrix = np.empty((len(position), len(position)))
        for i in range(len(position)):
            weighted = product(weights, self.columns[i])
            for j in range(i + 1):
                matrix[i, j] = matrix[j, i] = dot(weighted, self.columns[j])
            matrix[i, i] += self.precision
        return matrix

    def metric_derivatives(self, position: Floats) -> Floats:
        """The derivative of each row's p (1 - p) by its logit."""
        derivatives = _value_and_residuals(self, position)[1]
        for row in range(len(derivatives)):
            residual = derivatives[row]
            derivatives[row] = residual * (1 - residual) * (2 * residual - 1)
        return derivatives

    def metric_traces(self, derivatives: Floats, inverse: Floats) -> tuple[Floats, Floats]:
        leverage = product(self.columns[0], transpose_times(self.columns, inverse[0]))
        for i in range(1, len(inverse)):
            part = product(self.columns[i], transpose_times(self.columns, inverse[i]))
            leverage = plus(leverage, 1.0, part)
        traces = times(self.columns, product(derivatives, leverage))
        return traces, traces  # equal, because the metric is a Hessian

    def metric_quadratic_forms(self, derivatives: Floats, vector: Floats) -> Floats:
        projected = transpose_times(self.columns, vector)
        return times(self.columns, product(derivatives, product(projected, projected)))


@portable
def _value_and_residuals(model: LogisticDensity, position: Floats) -> tuple[float, Floats]:
    """The log density, and each row's probability of the outcome that it did not have."""
    residuals = transpose_times(model.columns, position)
    log_prior = len(position) * math.log(model.precision / (2 * math.pi)) / 2
    log_prior -= model.precision * dot(position, position) / 2
    return log_prior + _log_likelihood(residuals), residuals


def _log_likelihood_loops(logits: Floats) -> float:
    total = 0.0
    for begin in range(0, len(logits), _BLOCK):
        block, normaliser = logits[begin : begin + _BLOCK], 1.0
        for row in range(len(block)):
            logit = block[row]
            size = abs(logit)
            # exp(-size) as a series for its 128th root, since a call of exp would not vectorise.
            # Its relative error is under 1e-13.
            root, odds = size / -128, 0.0
            for term in _TAYLOR:
                odds = odds * root + term
            for _ in range(7):
                odds *= odds
            odds = odds if size < 64.0 else 0.0
            block[row] = (odds if logit > 0.0 else 1.0) / (1 + odds)
            total += logit if not logit > 0.0 else 0.0
            normaliser *= 1 + odds
        total -= math.log(normaliser)
    return total


@with_loops(_log_likelihood_loops)
def _log_likelihood(logits: Floats) -> float:
    """The sum of log sigmoid(logits). Each logit is overwritten with 1 - sigmoid(logit)."""
    logs = -np.logaddexp(0.0, -logits)
    logits[:] = np.exp(logs - logits)
    return float(logs.sum())
