"""Gaussian process regression of a measurement."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d
from threadpoolctl import threadpool_limits

from dicast._data.posterior import Estimate
from dicast._engine.run import Run
from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, counted, require_between, require_choice
from dicast.gp import _figures
from dicast.gp._base import Observed
from dicast.gp._hyperparameters import Setting, check_setting
from dicast.gp._inducing import moments
from dicast.gp._kernels import Kernel, Units
from dicast.gp._model import LatentModel
from dicast.gp._noise import GaussianNoise, StudentNoise
from dicast.gp._outliers import Place, is_outlier, outlier_notices
from dicast.gp._points import OFFSET, PointsGP
from dicast.gp._sampler.approximation import Approximation
from dicast.gp._sampler.regression import noise_sites
from dicast.gp._tabular import PANELS, Tabular, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOISES = ("gaussian", "student-t")
_DRAWS, _NODES = 200, 32  # of the hyperparameters in a prediction, and quadrature nodes for each
_WEIGHT_STREAM = (1 << 20) + 2
_FARTHEST = 1e100  # standard deviations; the square of a farther target could overflow

_Conditionals = tuple[Floats, Floats, list[Floats]]
"""The function's mean and deviation as draws x rows, and each draw's parameters of the noise."""


class GPRegressor(RegressorMixin, Tabular):  # type: ignore[misc]
    """Gaussian process regression that integrates over its hyperparameters by MCMC.

    y = mean + f(x) + noise, where f has a Gaussian process prior. The attributes and the other
    arguments are those of `GPClassifier`.

    Args:
        noise: "gaussian", or "student-t" for data with outliers.
        noise_scale: The noise's standard deviation, or the scale of a Student-t, in the units of y.
            A number fixes it, and a distribution of `scipy.stats` is its prior.
        df: The degrees of freedom of a Student-t, set in the same way.
        mean: The mean of y far from the data. By default it is a constant that is learned.

    References:
        Rasmussen and Williams (2006). Gaussian Processes for Machine Learning, chapter 2.

    Example:
        >>> from dicast.gp import GPRegressor
        >>> X, y = [[x] for x in range(8)], [0.1, 0.9, 2.1, 2.9, 4.0, 5.1, 5.9, 7.0]
        >>> model = GPRegressor(chains=1, draws=100, progress=False).fit(X, y)
        >>> model.predict([[2.0], [5.0]]).round().tolist()
        [2.0, 5.0]
    """

    _priors = ("noise_scale", "df")

    def __init__(
        self,
        kernel: Kernel | str = "squared-exponential",
        *,
        noise: str = "gaussian",
        noise_scale: Setting = None,
        df: Setting = None,
        mean: float | None = None,
        inducing: int | None = None,
        chains: int = 4,
        draws: int = 200,
        max_draws: int | None = None,
        warmup: int = 120,
        random_state: Any = 0,
        threads: int | None = None,
        progress: bool = True,
    ) -> None:
        self.kernel, self.mean, self.inducing = kernel, mean, inducing
        self.noise, self.noise_scale, self.df = noise, noise_scale, df
        self.chains, self.warmup = chains, warmup
        self.draws, self.max_draws = draws, max_draws
        self.random_state, self.threads, self.progress = random_state, threads, progress

    def _targets(self, y: Any, rows: int) -> dict[str, np.ndarray]:
        require_choice("noise", self.noise, _NOISES)
        for name in self._priors:
            check_setting(name, getattr(self, name))
        if self.df is not None and self.noise == "gaussian":
            raise InputError("Gaussian noise has no df. Leave it out, or set noise='student-t'.")
        column = _measurements(y, rows)[:, None]
        # Gaussian noise has to explain the outliers, so their size belongs in the unit.
        mean, sd = moments(column, self.noise == "gaussian" or ~is_outlier(column))
        centre = float(mean[0])
        if self.mean is not None:
            require_between("mean", self.mean, -1e300, 1e300)
            centre = float(self.mean)
        unit = np.array([centre, math.hypot(sd[0], mean[0] - centre) or abs(centre) or 1.0])
        # The rounding makes targets in other units give the very same numbers.
        scaled = np.round(_standardised(column[:, 0], unit) * 2**30) / 2**30
        return {"targets": scaled, "unit": unit}

    def _check_targets(self, y: Any, data: dict[str, np.ndarray], place: Place) -> list[str]:
        advice = "Correct it if it is a mistake."
        if self.noise == "gaussian":
            advice = "With Gaussian noise it can spoil the fit. Correct it, or use student-t noise."
        name = str(getattr(y, "name", None) or "y")
        return outlier_notices(np.asarray(y, float).reshape(-1, 1), [name], place, advice)

    def _units(self) -> Units:
        return super()._units()._replace(output=self._data["unit"][1], default_length=None)

    def _process(self) -> PointsGP:
        return self._points_process(0.0 if isinstance(self.mean, Real) else OFFSET, precise=True)

    def _noise(self) -> GaussianNoise:
        shared = self._data["targets"], self.noise_scale, self._data["unit"][1]
        return (
            GaussianNoise(*shared) if self.noise == "gaussian" else StudentNoise(*shared, self.df)
        )

    def _model(self) -> LatentModel:
        return LatentModel(self._process(), self._noise())

    def _observed(self) -> Observed:
        targets = self._as_latent(self._data["targets"][:, None])
        return Observed("y", "row", targets, self._data["unit"][1])

    def _log_jacobian(self) -> float:
        return -len(self._data["targets"]) * math.log(self._data["unit"][1])

    def _as_latent(self, values: Floats) -> Floats:
        return np.asarray(self._data["unit"][0] + self._data["unit"][1] * values[..., 0])

    def _conditionals(self, rows: Floats) -> Iterator[_Conditionals]:
        """For each block of scaled rows. The latent values are integrated out, not drawn."""
        process, noise = self._process(), self._noise()
        kept = list(self._kept(LatentModel(process, noise), self._thinned(_DRAWS)))
        for pairs in self._blocks(rows, len(kept) * _NODES):
            means, sds, rng = [], [], Run(self._seed).stream(_WEIGHT_STREAM)
            with threadpool_limits(1):
                for kernel_params, params, whitened in kept:
                    factor = process.cov_factor(kernel_params)
                    weights = noise.draw_weights(factor.times(whitened), params, rng)
                    exact = Approximation(factor, noise_sites(noise, params, weights))
                    loadings, unexplained = process.project(factor.inducing, kernel_params, pairs)
                    white = exact.precision.solve(loadings)
                    means.append(exact.centre(params[:0])[: len(white), 0] @ white)
                    sds.append(np.sqrt(unexplained.clip(0) + np.einsum("an,an->n", white, white)))
            yield np.array(means), np.array(sds), [params for _, params, _ in kept]

    def _band(self, conditionals: _Conditionals, *, noisy: bool) -> Estimate:
        means, sds, params = conditionals
        nodes, noise = self._nodes(len(means), _NODES, 2), self._noise()
        values = means[:, None] + sds[:, None] * nodes[..., 0]
        if noisy:
            values += list(map(noise.quantiles, nodes[..., 1], params))
        _, low, high = Estimate.of(values.reshape(-1, means.shape[1]))
        return Estimate._make(self._as_latent(x[:, None]) for x in (means.mean(axis=0), low, high))

    def _log_density(self, conditionals: _Conditionals, targets: Floats) -> Floats:
        (means, sds, params), unit = conditionals, self._data["unit"]
        errors = _standardised(targets, unit) - means
        by_draw = list(map(self._noise().log_predictive, errors, sds, params))
        return np.asarray(np.logaddexp.reduce(by_draw) - math.log(len(means) * unit[1]))

    def predict(self, X: Any) -> Floats:  # noqa: N803
        """The posterior mean of the function at each row of X."""
        means = [each[0].mean(axis=0) for each in self._conditionals(self._scaled(X))]
        return self._as_latent(np.concatenate(means)[:, None])

    def predict_band(self, X: Any) -> Estimate:  # noqa: N803
        """The prediction as `mean`, with the 90% interval of a new measurement, noise included."""
        return joined(
            [self._band(each, noisy=True) for each in self._conditionals(self._scaled(X))]
        )

    def predict_latent(self, X: Any) -> Estimate:  # noqa: N803
        """The function at each row of X as `mean`, with its 90% interval, which has no noise."""
        return self._latent_band(self._scaled(X))

    def _latent_band(self, rows: Floats) -> Estimate:
        return joined([self._band(each, noisy=False) for each in self._conditionals(rows)])

    def log_predictive_density(self, X: Any, y: Any) -> Floats:  # noqa: N803
        """The log density of each new measurement in y, at its row of X."""
        rows = self._scaled(X)
        targets, found = _measurements(y, len(rows)), []
        for each in self._conditionals(rows):
            block, targets = np.split(targets, [each[0].shape[1]])
            found.append(self._log_density(each, block))
        return np.concatenate(found)

    def plot(self, columns: Sequence[str | int] | None = None) -> "Figure":
        """The function along each of some columns, with the others at their medians."""
        profiles = self._profiles(
            columns, lambda rows: Estimate._make(x[:, None] for x in self._latent_band(rows))
        )
        rows, targets, points = self._data["rows"], self._data["targets"][:, None], None
        if rows.shape[1] == 1:
            points = np.column_stack([self._scaling().undo(rows), self._as_latent(targets)])
            points = points[~is_outlier(points).any(axis=1)]
        return _figures.profiles(profiles, "function", ["function"], points)

    def _most_informative(self) -> list[int]:
        """The columns that go most with the ranks of the targets."""
        ranks = self._data["targets"].argsort().argsort()
        covariances = np.abs((ranks - ranks.mean()) @ self._data["rows"])
        return sorted(np.argsort(-covariances, kind="stable")[:PANELS].tolist())


def _measurements(y: Any, rows: int) -> Floats:
    try:
        values = column_or_1d(y, dtype=np.float64, warn=True)
    except (ValueError, TypeError) as error:
        raise InputError(f"y must be one column of numbers: {error}") from None
    if len(values) != rows:
        raise InputError(f"X has {counted(rows, 'row')}, but y has {len(values):,}.")
    if len(missing := np.flatnonzero(~np.isfinite(values))):
        raise InputError(
            f"y is missing (NaN) or infinite in row {missing[0]} (from 0). Drop the row."
        )
    return np.asarray(values)


def _standardised(targets: Floats, unit: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray((targets / unit[1] - unit[0] / unit[1]).clip(-_FARTHEST, _FARTHEST))
