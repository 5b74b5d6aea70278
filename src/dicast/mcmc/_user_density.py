"""Turns a user's functions into a density over unconstrained parameters.

`FunctionDensity` applies a `Transform` and adds its Jacobian, and takes finite differences for
derivatives that were not given. `JaxDensity` takes those from JAX instead.
"""

import copy
import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any, NamedTuple, Self, cast

import numpy as np

from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError
from dicast.mcmc._initialization import finite_differences
from dicast.mcmc._parameters import Function, Parameters
from dicast.mcmc._transforms import Bounds

_STEP = 1e-4
"""The step of finite differences, as a share of a parameter's scale."""
_NUMBERS_A_CALL = 512  # in the positions at which one call into JAX finds the density


def jax_float64() -> AbstractContextManager[Any]:
    """A context in which JAX, if it is loaded at all, uses 64-bit floats on this thread."""
    jax = sys.modules.get("jax")
    if jax is None or jax.config.jax_enable_x64:
        return nullcontext()
    home = jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")
    return home.enable_x64(True)  # type: ignore[no-any-return]


class Functions(NamedTuple):
    """The user's functions. All take the vector of the parameters' values, on their own scale."""

    log_density: Function
    gradient: Function | None = None
    metric: Function | None = None
    metric_derivatives: Function | None = None

    def of_vector(self, parameters: Parameters) -> "Functions":
        """These functions as the user wrote them, which may be for a dictionary of arrays."""
        given = {name: each for name, each in self._asdict().items() if each is not None}
        return Functions(**{name: parameters.of_vector(given[name], name) for name in given})


class FunctionDensity:
    """A density from Python functions. Only one whose transform is `Bounds` may have a metric."""

    def __init__(self, functions: Functions, parameters: Parameters) -> None:
        self.functions, self.transform = functions, parameters.transform
        self.scales = np.ones(len(self.transform.names))
        self.last_error: Exception | None = None

    def rescaled(self, scales: Floats) -> Self:
        other = copy.copy(self)
        other.scales = scales
        return other

    def value(self, position: Floats) -> float:
        values, log_jacobian, _ = self.transform.linearize(position)
        return float(self._call("log_density", values, 0)) + log_jacobian

    def value_and_gradient(self, position: Floats) -> tuple[float, Floats]:
        values, log_jacobian, pull_back = self.transform.linearize(position)
        log_density = float(self._call("log_density", values, 0)) + log_jacobian
        if not math.isfinite(log_density):
            return log_density, np.zeros(len(position))
        if self.functions.gradient is None:
            return log_density, finite_differences(self.value, position, _STEP * self.scales)
        return log_density, pull_back(self._call("gradient", values, 1))

    def metric(self, position: Floats) -> Floats:
        """The user's metric in unconstrained parameters, plus the log Jacobian's curvature."""
        bounds = cast(Bounds, self.transform)
        matrix = self._call("metric", bounds.linearize(position)[0], 2)
        if not bounds.any:
            return matrix
        jacobian, _, curvature = bounds.jacobian_terms(position)
        return np.asarray(matrix * np.outer(jacobian, jacobian) + np.diag(curvature))

    def metric_derivatives(self, position: Floats) -> Floats:
        if self.functions.metric_derivatives is None:
            return finite_differences(self.metric, position, _STEP * self.scales)
        bounds = cast(Bounds, self.transform)
        values = bounds.linearize(position)[0]
        derivatives = self._call("metric_derivatives", values, 3)
        if not bounds.any:
            return derivatives
        jacobian, log_gradient, curvature = bounds.jacobian_terms(position)
        both = np.outer(jacobian, jacobian)
        rows = log_gradient[:, None] * both * self._call("metric", values, 2)
        derivatives *= both * jacobian[:, None, None]
        k = np.arange(len(position))
        derivatives[k, k, :] += rows
        derivatives[k, :, k] += rows
        derivatives[k, k, k] += curvature * log_gradient
        return derivatives

    def metric_traces(self, derivatives: Floats, inverse: Floats) -> tuple[Floats, Floats]:
        traces = np.einsum("kij,ij->k", derivatives, inverse)
        return traces, np.einsum("kij,kj->i", derivatives, inverse)

    def metric_quadratic_forms(self, derivatives: Floats, vector: Floats) -> Floats:
        return np.asarray(derivatives.dot(vector).dot(vector))

    def _call(self, name: str, values: Floats, axes: int) -> Floats:
        """The result of the user's function, or NaN where its arithmetic fails."""
        shape = (len(values),) * axes
        try:
            if not math.isfinite(values.dot(values)):
                return np.full(shape, np.nan)
            # Copies both ways: the function may change its argument or reuse its result.
            with jax_float64():
                result = np.array(getattr(self.functions, name)(values.copy()))
        except InputError:
            raise
        except (ArithmeticError, ValueError) as error:  # math.log(-1) raises ValueError
            self.last_error = error
            return np.full(shape, np.nan)
        except IndexError as error:
            raise InputError(
                f"{name} raised IndexError: {error}. It is given a vector of length {len(values)}; "
                "check the Target's `dimension`."
            ) from error
        if result.shape == shape and result.dtype == float:
            return result
        if result.dtype.kind in "fiu" and result.size == math.prod(shape):
            return result.astype(float).reshape(shape)
        wanted = f"an array of shape {shape}" if axes else "one number (sum its terms)"
        found = f"shape {result.shape}" if result.ndim else repr(result.item())
        raise InputError(f"{name} must return {wanted}, not {found}.")


def returns_jax(function: Function, values: Floats) -> bool:
    """Whether `function` is written with jax.numpy. It never imports JAX."""
    if sys.modules.get("jax") is None:
        return False
    try:
        with np.errstate(all="ignore"), jax_float64():
            return isinstance(function(values.copy()), sys.modules["jax"].Array)
    except Exception:  # reported properly when the function is used
        return False


class JaxDensity(FunctionDensity):
    """A density whose derivatives come from JAX.

    Without a metric from the user it takes SoftAbs: the Hessian with each eigenvalue h replaced by
    h coth(h), which is |h| where that is large and never less than one. The Hessian is first put in
    units of the parameters' scales, so that no direction is taken to be wider than the density.

    Betancourt (2013). A general metric for Riemannian manifold Hamiltonian Monte Carlo. Geometric
    Science of Information.
    """

    def __init__(self, functions: Functions, parameters: Parameters, advice: str) -> None:
        """`advice` ends the error that is raised if JAX cannot be used."""
        try:
            import jax
        except ImportError:
            raise InputError(
                "Automatic derivatives need JAX: install the extra with: pip install "
                f"'dicast[jax]'. {advice}"
            ) from None

        def log_density(position: Any) -> Any:
            values, log_jacobian = parameters.transform.constrain(position, jax.numpy)
            return jax.numpy.reshape(functions.log_density(values), ()) + log_jacobian

        def joined(position: Any) -> Any:  # one array is quicker to fetch than two
            value, gradient = jax.value_and_grad(log_density)(position)
            return jax.numpy.append(gradient, value)

        def first_rows(given: tuple[Any, Any]) -> Any:  # one shape, so that it compiles once
            rows, count = given
            return jax.lax.fori_loop(
                0, count, lambda i, out: out.at[i].set(log_density(rows[i])), rows[:, 0]
            )

        def wrapped(function: Callable[..., Any]) -> Function:
            return _with_float64(jax.jit(function), advice)

        metric, derivatives = functions.metric, functions.metric_derivatives
        if metric is not None and returns_jax(metric, parameters.centre()):
            jacobian = jax.jacfwd(metric)
            derivatives = derivatives or (lambda at: jax.numpy.moveaxis(jacobian(at), -1, 0))
            functions = functions._replace(
                metric=wrapped(metric), metric_derivatives=wrapped(derivatives)
            )
        super().__init__(functions._replace(gradient=None), parameters)
        self.traced = log_density  # for a sampler that is itself written with JAX
        self.programs: dict[str, Any] = {}  # what such samplers have compiled, by name
        self._first_rows, self._joined = wrapped(first_rows), wrapped(joined)
        self._hessian = wrapped(jax.hessian(log_density))
        self._third_derivatives = wrapped(jax.jacfwd(jax.hessian(log_density)))

    def value(self, position: Floats) -> float:
        return float(self.values_of_rows(position[None])[0])

    def values_of_rows(self, positions: Floats) -> Floats:
        values, dimension = np.empty(len(positions)), positions.shape[1]
        block = np.zeros((max(1, _NUMBERS_A_CALL // dimension), dimension))
        for begin in range(0, len(positions), len(block)):
            count = min(len(block), len(positions) - begin)
            block[:count] = positions[begin : begin + count]
            values[begin : begin + count] = self._first_rows((block, count))[:count]
        return values

    def value_and_gradient(self, position: Floats) -> tuple[float, Floats]:
        joined = self._joined(position)
        return float(joined[-1]), joined[:-1]

    def metric(self, position: Floats) -> Floats:
        if self.functions.metric is not None:
            return super().metric(position)
        eigenvalues, axes = self._eigendecomposition(position)
        axes = axes / self.scales[:, None]
        return np.asarray((axes * soft_abs(eigenvalues)) @ axes.T)

    def metric_derivatives(self, position: Floats) -> Floats:
        if self.functions.metric is not None:
            return super().metric_derivatives(position)
        # Differentiating through the eigenvectors would divide by zero at equal eigenvalues.
        eigenvalues, axes = self._eigendecomposition(position)
        inward, outward = axes * self.scales[:, None], axes / self.scales[:, None]
        rotated = inward.T @ -self._third_derivatives(position) @ inward
        return np.asarray(outward @ (_divided_differences(eigenvalues) * rotated) @ outward.T)

    def _eigendecomposition(self, position: Floats) -> tuple[Floats, Floats]:
        hessian = -self._hessian(position) * self.scales * self.scales[:, None]
        if not math.isfinite(hessian.sum()):
            return np.full(len(position), np.nan), hessian
        return np.linalg.eigh(hessian)


def soft_abs(eigenvalues: Floats) -> Floats:
    size = np.maximum(np.abs(eigenvalues), 1e-8)
    return np.asarray(size / np.tanh(size))


def _divided_differences(eigenvalues: Floats) -> Floats:
    """The slope of `soft_abs` between each two eigenvalues, or at them where they are close."""
    centre, gap = (eigenvalues[:, None] + eigenvalues) / 2, (eigenvalues[:, None] - eigenvalues) / 2
    gap = np.maximum(np.abs(gap), 1e-5 * (1 + np.abs(centre)))
    return np.asarray((soft_abs(centre + gap) - soft_abs(centre - gap)) / (2 * gap))


def _with_float64(function: Function, advice: str) -> Function:
    def call(given: Any) -> Floats:
        try:
            with jax_float64():
                return np.asarray(function(given), float)
        except InputError:
            raise
        except (TypeError, IndexError, ValueError) as error:
            raise InputError(
                f"JAX cannot differentiate the log density ({str(error).splitlines()[0]}). Write "
                f"it with jax.numpy, to return one number, with jnp.where for `if`. {advice}"
            ) from None

    return call
