"""`Target`, which describes a user's density, and the checks of its derivatives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from dicast._engine.run import Run
from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, counted, quoted
from dicast.mcmc._density import Density, gradient_at, values_at
from dicast.mcmc._initialization import estimate_scales, find_start, finite_differences
from dicast.mcmc._parameters import Function, Parameters, ShapedParameters, vector_names
from dicast.mcmc._quantities import Arrays, LogLikelihood, Quantities
from dicast.mcmc._reference import Reference
from dicast.mcmc._transforms import Bounds
from dicast.mcmc._user_density import (
    FunctionDensity,
    Functions,
    JaxDensity,
    jax_float64,
    returns_jax,
)

Limits = float | Sequence[float | None] | Floats | Mapping[str, Any] | None
Values = ArrayLike | Mapping[str, ArrayLike]
_TOLERANCE = 1e-3  # the largest relative error of a correct derivative


class Prior(NamedTuple):
    """A prior, given apart from the likelihood so that tempering can start from it.

    Attributes:
        log_density: The normalized log density. It takes the parameters as the target's does.
        draw: Returns the parameters in that form, from the NumPy generator that it is given.
        gradient: The gradient of `log_density`, if it is known.

    Example:
        >>> from dicast import mcmc
        >>> uniform = mcmc.Prior(lambda x: 0.0, lambda rng: [rng.random()])
        >>> target = mcmc.Target(lambda x: -x[0], 1, lower=0, upper=1, prior=uniform)
    """

    log_density: Function
    draw: Callable[[Generator], Values]
    gradient: Function | None = None


class Target:
    """A log density over d parameters, as one vector or as arrays by name.

    Every function takes one argument: the vector, or with `shapes` a dictionary of the arrays.

    Args:
        log_density: Returns one number. Sampling needs it only up to a constant; evidence needs the
            log of the likelihood times the normalized prior. Where it is undefined, it may return
            NaN or raise an arithmetic error.
        dimension: d, unless `names`, `initial` or `shapes` shows it.
        gradient: Returns the same form as it takes. Without it, JAX differentiates a density that
            is written with jax.numpy, and finite differences serve for any other.
        metric: Returns a positive definite (d, d) matrix for the manifold samplers, usually the
            Fisher information plus the prior's precision. The default, SoftAbs, needs JAX.
        metric_derivatives: Returns shape (d, d, d), whose [k] is the derivative by parameter k.
        lower, upper: A bound for all parameters, one for each (None for none), or some by name.
        names: The parameters' names.
        initial: The chains start near these values: shape (d,), or with `shapes` some by name.
        prior: Lets `log_evidence` temper from the prior.
        autodiff: True to insist on JAX, or False to avoid it.
        shapes: Each parameter's shape by its name, with () for one number.
        simplex: The name or names of those that are positive and sum to one along their last axis.
        ordered: The name or names of those that increase along their last axis.
        derived: Returns a dictionary of further arrays, which `Samples` holds for each draw.
        log_likelihood: Returns each observation's log likelihood, as an array or as a dictionary of
            them, for `Samples.to_arviz`. It does not add to `log_density`.

    Attributes:
        names, dimension: The name of each number among the parameters, and how many there are.

    Example:
        >>> from dicast import mcmc
        >>> mcmc.Target(lambda x: -2 * x[0], names=["rate"], lower=0).log_density([1.5])
        -3.0
        >>> import numpy as np
        >>> def log_density(p):  # Dirichlet weights, and normal means in increasing order
        ...     return np.log(p["weights"]).sum() - p["means"] @ p["means"] / 2
        >>> shapes = {"weights": 2, "means": 2}
        >>> mcmc.Target(log_density, shapes=shapes, simplex="weights", ordered="means").names
        ('weights[0]', 'weights[1]', 'means[0]', 'means[1]')
    """

    _log_concave = False

    def __init__(
        self,
        log_density: Function,
        dimension: int | None = None,
        *,
        gradient: Function | None = None,
        metric: Function | None = None,
        metric_derivatives: Function | None = None,
        lower: Limits = None,
        upper: Limits = None,
        names: Sequence[str] | None = None,
        initial: Values | None = None,
        prior: Prior | None = None,
        autodiff: bool | None = None,
        shapes: Mapping[str, int | Sequence[int]] | None = None,
        simplex: str | Sequence[str] | None = None,
        ordered: str | Sequence[str] | None = None,
        derived: Function | None = None,
        log_likelihood: Function | None = None,
    ) -> None:
        functions = Functions(log_density, gradient, metric, metric_derivatives)
        given = {**functions._asdict(), "derived": derived, "log_likelihood": log_likelihood}
        for name, function in given.items():
            if not callable(function) and (function is not None or name == "log_density"):
                raise InputError(
                    f"{name} must be a function of the parameters, not {type(function).__name__}."
                )
        if metric_derivatives is not None and metric is None:
            raise InputError("metric_derivatives was given without metric. Give both.")
        if prior is not None and not isinstance(prior, Prior):
            raise InputError("prior must be a dicast.mcmc.Prior(log_density, draw).")
        if shapes is None:
            if simplex is not None or ordered is not None:
                raise InputError("simplex and ordered name parameters of `shapes`. Give it too.")
            parameters = Parameters(vector_names(dimension, names, initial), lower, upper)
        elif dimension is not None or names is not None:
            raise InputError(
                "shapes names and counts the parameters. Drop `names` and `dimension`."
            )
        else:
            parameters = ShapedParameters(shapes, lower, upper, simplex, ordered)
        self._parameters, self._transform = parameters, parameters.transform
        if metric is not None and not isinstance(self._transform, Bounds):
            raise InputError(
                "A metric cannot be given with simplex or ordered parameters. Leave it out: NUTS "
                "needs none, and with JAX the manifold samplers make their own."
            )
        self.names, self.dimension = parameters.names, len(parameters.names)
        self._functions = functions.of_vector(parameters)
        self._derived = self._quantities(derived, "derived")
        self._pointwise = self._quantities(log_likelihood, "log_likelihood", "y")
        start = None if initial is None else parameters.vector(initial, "initial", partial=True)
        self._initial = start
        self._guess = None if start is None else self._transform.unconstrain(start, "initial")
        self._user_prior, self._autodiff = prior, autodiff
        self._jax: Density | None = None  # kept, because it holds what JAX has compiled

    def __repr__(self) -> str:
        size = counted(self.dimension, "parameter")
        return f"<{type(self).__name__} of {size}: {quoted(self.names)}>"

    def log_density(self, parameters: Values) -> float:
        """The log density at `parameters`, on their own scale."""
        with jax_float64():
            return float(np.asarray(self._functions.log_density(self._vector(parameters))).item())

    # The rest is for the samplers. A built-in target overrides `_density`, `_prior` and
    # `_log_likelihood`.

    @property
    def _n_free(self) -> int:
        """How many unconstrained parameters there are. A simplex has one fewer than its values."""
        return len(self._transform.names)

    def _vector(self, parameters: Values) -> Floats:
        return self._parameters.vector(parameters, "The parameters")

    def _quantities(
        self, function: Function | None, argument: str, default_name: str | None = None
    ) -> Quantities | None:
        if function is None:
            return None
        return Quantities(self._parameters.of_vector(function, argument), argument, default_name)

    def _derive(self, draws: Floats) -> Arrays:
        derived = {} if self._derived is None else self._derived.at(draws)
        if taken := sorted(derived.keys() & {*self.names, *self._parameters.by_name(draws)}):
            raise InputError(
                f"derived returns {quoted(taken)}, a parameter's name. Choose another."
            )
        return derived

    def _log_likelihood(self, draws: Floats) -> LogLikelihood | None:
        if self._pointwise is None:
            return None
        arrays = self._pointwise.at(draws)
        if all(each.ndim < draws.ndim for each in arrays.values()):
            raise InputError(
                "log_likelihood must return an array of the observations' terms, not their sum."
            )
        return LogLikelihood(arrays.copy)

    def _density(self, *, with_metric: bool = False) -> Density:
        functions, use_jax = self._functions, self._autodiff
        advice = "Or pass autodiff=False."
        if with_metric and functions.metric is None:
            advice = "Or give the Target a `metric`, or use method='nuts', which needs none."
            if use_jax is False:
                raise InputError(f"This sampler needs a metric: allow autodiff. {advice}")
            use_jax = True
        elif use_jax is None:
            probe = self._parameters.centre() if self._initial is None else self._initial
            use_jax = returns_jax(functions.log_density, probe)
        if not use_jax:
            return FunctionDensity(functions, self._parameters)
        self._jax = self._jax or JaxDensity(functions, self._parameters, advice)
        return self._jax

    def _prior(self) -> Reference | None:
        prior = self._user_prior
        if prior is None:
            return None

        def draw(rng: Generator, count: int) -> Floats:
            values = np.array([self._vector(prior.draw(rng)) for _ in range(count)])
            return self._transform.unconstrain(values, "A draw from the prior")

        functions = Functions(prior.log_density, prior.gradient).of_vector(self._parameters)
        if returns_jax(functions.log_density, self._parameters.centre()):
            return Reference(JaxDensity(functions, self._parameters, ""), draw)
        return Reference(FunctionDensity(functions, self._parameters), draw)


def require_target(target: object) -> None:
    if not isinstance(target, Target):
        raise InputError(
            f"Expected a Target, not {type(target).__name__}. Wrap a log density as "
            "dicast.mcmc.Target(log_density, dimension)."
        )


@dataclass(frozen=True)
class GradientCheck:
    """True if the gradient passed. `errors` has each partial derivative's relative error.

    Example:
        >>> from dicast.mcmc import GradientCheck
        >>> GradientCheck({"mu": 1e-9, "tau": 0.5}).wrong
        ['tau']
    """

    errors: dict[str, float]

    @property
    def wrong(self) -> list[str]:
        return [name for name, error in self.errors.items() if not error <= _TOLERANCE]

    def __bool__(self) -> bool:
        return not self.wrong

    def __str__(self) -> str:
        worst = f"(relative error up to {np.max(list(self.errors.values())):.2g})"
        if self:
            return f"The gradient agrees with finite differences {worst}."
        return f"The gradient differs from finite differences for {quoted(self.wrong)} {worst}."


def check_gradient(target: Target, at: Values | None = None, *, seed: int = 0) -> GradientCheck:
    """Compare the target's gradient with finite differences.

    Args:
        target: The density.
        at: The parameters at which to compare. By default a random, likely point.
        seed: Chooses that point.

    Example:
        >>> from dicast import mcmc
        >>> mcmc.check_gradient(mcmc.Target(lambda x: -x @ x, 1, gradient=lambda x: -x), [1]).wrong
        ['x[0]']
    """
    require_target(target)
    density = target._density()
    if type(density) is FunctionDensity and density.functions.gradient is None:
        raise InputError("This Target has no gradient to check. Pass it one as `gradient`.")
    if at is None:
        position = find_start(density, target._n_free, target._guess, Run(seed).stream()).position
    else:
        position = target._transform.unconstrain(target._vector(at), "at")
        if not np.isfinite(values_at(density, position[None])[0]):
            raise InputError("The log density is not finite there. Choose other values for `at`.")
    return gradient_errors(density, position, target._transform.names)


def gradient_errors(density: Density, position: Floats, names: tuple[str, ...]) -> GradientCheck:
    with np.errstate(all="ignore"):
        scales = estimate_scales(density, position, np.ones(len(position)))
        given = gradient_at(density, position)[1]
        errors = _relative_errors(
            lambda at: values_at(density, at[None])[0], given, position, scales, 1.0
        )
    return GradientCheck(dict(zip(names, errors.tolist(), strict=True)))


def require_metric_derivatives(
    density: FunctionDensity, position: Floats, names: tuple[str, ...]
) -> None:
    """Metropolis corrects for a wrong gradient, but RMHMC is biased if these are wrong."""
    with np.errstate(all="ignore"):
        roots = np.sqrt(density.metric(position).diagonal())
        given, sizes = density.metric_derivatives(position), np.outer(roots, roots)
        errors = _relative_errors(density.metric, given, position, density.scales, sizes)
    wrong = [name for name, error in zip(names, errors, strict=True) if not error <= _TOLERANCE]
    if wrong:
        raise InputError(
            f"metric_derivatives differs from finite differences of the metric for {quoted(wrong)}."
            " Its [k] must be the derivative by parameter k. Correct it, or leave it out."
        )


def _relative_errors(
    function: Callable[[Floats], object],
    given: Floats,
    position: Floats,
    scales: Floats,
    size: Floats | float,
) -> Floats:
    """The least over several steps: rounding spoils small steps, and curvature large ones."""
    floor = np.multiply.outer(0.1 / scales, size)
    found = [finite_differences(function, position, share * scales) for share in (1e-2, 1e-4, 1e-6)]
    errors = [np.abs(given - each) / (np.abs(each) + floor) for each in found]
    return np.asarray(np.fmin.reduce(errors).reshape(len(position), -1).max(axis=1))
