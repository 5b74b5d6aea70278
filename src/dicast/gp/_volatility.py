"""Copula process volatility, and its one-step forecasts."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from sklearn.utils.validation import check_is_fitted

from dicast._data.posterior import Estimate
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, counted
from dicast._utils.numerics.special import normalised
from dicast.gp import _figures
from dicast.gp._base import LatentGaussian, Observed, as_columns
from dicast.gp._inducing import moments
from dicast.gp._likelihoods import Warped, warp
from dicast.gp._model import LatentModel
from dicast.gp._outliers import Place, is_outlier, outlier_notices, row_number
from dicast.gp._structured import MarkovGP
from dicast.mcmc._validation import covariates, read_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIN_RETURNS = 10
_PRICE_CORRELATION = 0.9  # values with a higher autocorrelation at lag one look like prices
_FARTHEST = 10_000  # standard deviations
_FILTERS = 100  # the draws of the hyperparameters that forecasts use
_PATHS = 5  # into the future, for each kept draw
_GRID_LIMIT = 5.0  # in standard deviations of the process
_MIN_GRID, _MAX_GRID = 61, 601
_HISTORY = 12  # times the memory: older returns no longer bear on the state


class Forecasts(NamedTuple):
    volatility: Floats  # of each later return, and of one more
    log_density: Floats  # of each later return


class GPVolatility(LatentGaussian):
    """Returns whose standard deviation is a learned warping of a Gaussian process over time.

    Each return is Normal(mean, warp(f(t))²). The kernel is Markov, so time and memory are linear in
    the number of returns. The arguments and the other attributes are those of `GPClassifier`.

    Attributes:
        volatility_: The standard deviation given all fitted returns as `mean`, with the `low` and
            `high` ends of its 90% interval. Each has the shape (returns,).

    References:
        Wilson and Ghahramani (2010). Copula processes. NeurIPS.

    Example:
        >>> from dicast.gp import GPVolatility
        >>> returns = [0.1, -0.1] * 15 + [2.0, -2.0] * 15
        >>> GPVolatility(chains=1, draws=100, progress=False).fit(returns).forecast() > 1
        True
    """

    def __init__(
        self,
        *,
        chains: int = 4,
        draws: int = 300,
        max_draws: int | None = None,
        warmup: int = 150,
        random_state: Any = 0,
        threads: int | None = None,
        progress: bool = True,
    ) -> None:
        self.chains, self.warmup = chains, warmup
        self.draws, self.max_draws = draws, max_draws
        self.random_state, self.threads, self.progress = random_state, threads, progress

    def fit(self, X: Any, y: None = None) -> Self:  # noqa: N803
        """Sample the posterior. X is one column of returns, at equal steps in time order."""
        return self._fit_table(X, row_number)

    def _fit_table(self, table: Any, place: Place) -> Self:
        returns = self._returns(table, fitting=True)
        column = returns[:, None]
        unit = np.concatenate(moments(column, ~is_outlier(column)))
        if len(returns) < _MIN_RETURNS or not unit[1]:
            raise InputError(
                f"There are {counted(len(returns), 'return')}, and volatility needs at least "
                f"{_MIN_RETURNS} that are not all the same."
            )
        # The rounding makes returns in other units give the very same numbers.
        scaled = np.round(_standardised(returns, unit, place) * 2**24) / 2**24
        notices = outlier_notices(column, self._columns(), place, "Check that it is no mistake.")
        if np.mean(scaled[1:] * scaled[:-1]) > _PRICE_CORRELATION * np.mean(scaled**2):
            notices.append("These look like prices. Fit their returns: the changes of their logs.")
        return self._fit({"returns": scaled, "unit": unit}, self._run(), notices)

    def _returns(self, table: Any, *, fitting: bool) -> Floats:
        rows = read_rows(self, as_columns(table), fitting=fitting)
        if rows.shape[1] > 1:
            raise InputError(f"X must be one column of returns, but has {rows.shape[1]}.")
        return rows[:, 0]

    def _default_draws(self) -> int:
        return 300

    def _model(self) -> LatentModel:
        return LatentModel(MarkovGP(len(self._data["returns"])), Warped(self._data["returns"]))

    def _in_data_units(self, draws: dict[str, Floats]) -> dict[str, Floats]:
        centre, scale = self._data["unit"]
        return draws | {"mean": centre + scale * draws["mean"], "level": scale * draws["level"]}

    def _observed(self) -> Observed:
        centre, scale = self._data["unit"]
        return Observed("return", "step", centre + scale * self._data["returns"], scale)

    def _log_jacobian(self) -> float:
        return -len(self._data["returns"]) * math.log(self._data["unit"][1])

    def _summarize(self, draws: Any, notices: list[str]) -> None:
        super()._summarize(draws, notices)
        model = self._model()
        sds = [
            warp(model.process.cov_factor(kernel_params).times(whitened)[:, 0], params)[0]
            for kernel_params, params, whitened in self._kept(model)
        ]
        self.volatility_ = Estimate.of(self._data["unit"][1] * np.array(sds))

    def _filtered(self, later: Floats, place: Place = row_number) -> Forecasts:
        """One-step forecasts of the `later` returns, in their original units."""
        unit = self._data["unit"]
        kept = self._draws.kept_hypers
        hypers = kept[:: math.ceil(len(kept) / _FILTERS)]
        found = forecasts(hypers, self._data["returns"], _standardised(later, unit, place))
        return Forecasts(found.volatility * unit[1], found.log_density - math.log(unit[1]))

    def predict(self, X: Any) -> Floats:  # noqa: N803
        """The volatility of each return in X, which follows the fit, given those before it."""
        return self._filtered(self._returns(X, fitting=False)).volatility[:-1]

    def score_samples(self, X: Any) -> Floats:  # noqa: N803
        """The log density of each return in X, which follows the fit, given those before it."""
        return self._filtered(self._returns(X, fitting=False)).log_density

    def score(self, X: Any, y: None = None) -> float:  # noqa: N803
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def forecast(self, X: Any = None) -> float:  # noqa: N803
        """The volatility of the next return: after the fitted ones, and any in X."""
        check_is_fitted(self)
        later = np.empty(0) if X is None else self._returns(X, fitting=False)
        return float(self._filtered(later).volatility[-1])

    def predict_latent(self, X: Any) -> Estimate:  # noqa: N803
        """The process before its warping as `mean`, with the ends of its 90% interval.

        X is one column of steps. The first fitted return is at step 0, and steps past the last one
        are forecasts.
        """
        check_is_fitted(self)
        return Estimate.of(self.sample_latent(X, _PATHS * len(self._draws.kept_hypers)))

    def _latent_draws(self, table: Any, chosen: Integers, rng: Generator) -> Floats:
        steps, model, last = _steps(table), self._model(), len(self._data["returns"]) - 1
        needed, back = np.unique(np.append(steps, last), return_inverse=True)
        known = needed[needed <= last].astype(np.int64)
        draws = np.empty((len(chosen), len(needed)))
        for draw, (kernel_params, _, whitened) in zip(
            draws, self._kept(model, chosen), strict=True
        ):
            draw[: len(known)] = model.process.cov_factor(kernel_params).times(whitened)[known, 0]
        rates = np.exp(-self._draws.kept_hypers[chosen, 0])
        for at in range(len(known), len(needed)):
            persistence = np.exp(-rates * (needed[at] - needed[at - 1]))
            draws[:, at] = rng.normal(persistence * draws[:, at - 1], np.sqrt(1 - persistence**2))
        return draws[:, back[:-1]]

    def plot(self) -> "Figure":
        """The volatility and the warping, with their 90% bands."""
        check_is_fitted(self)
        latent, scale = np.linspace(-3, 3, 61), self._data["unit"][1]
        curves = [scale * warp(latent, params)[0] for _, params, _ in self._kept(self._model())]
        sizes = scale * np.abs(self._data["returns"])
        return _figures.volatility(sizes, self.volatility_, latent, Estimate.of(np.array(curves)))


def _steps(table: Any) -> Floats:
    steps = covariates(table)[0]
    if steps.shape[1] != 1 or (steps < 0).any() or (steps % 1).any():
        raise InputError(
            "X must be one column of steps: whole numbers, with 0 for the first fitted return."
        )
    return steps[:, 0]


def _standardised(returns: Floats, unit: Floats, place: Place) -> Floats:
    """`unit` is a mean and a standard deviation. A return that is absurdly far out is refused."""
    with np.errstate(over="ignore"):
        scaled = (returns - unit[0]) / unit[1]
    if len(far := np.flatnonzero(np.abs(scaled) > _FARTHEST)):
        raise InputError(
            f"The return {returns[far[0]]:.7g} at {place(int(far[0]))} is over {_FARTHEST:,} times "
            "the usual size, which no volatility can explain. Correct it, or drop the row."
        )
    return np.asarray(scaled)


def forecasts(hypers: Floats, earlier: Floats, later: Floats) -> Forecasts:
    """Forecast each `later` return. `hypers` are posterior draws given the `earlier` returns.

    Each draw is weighted by how well it has forecast the later returns so far.
    """
    filtered = (_grid_filter(row, earlier, later) for row in hypers)
    variances, log_densities = map(np.array, zip(*filtered, strict=True))
    log_weights = np.column_stack([np.zeros(len(hypers)), log_densities.cumsum(axis=1)])
    totals = np.logaddexp.reduce(log_weights, axis=0)
    variance = (np.exp(log_weights - totals) * variances).sum(axis=0)
    return Forecasts(np.sqrt(variance), np.diff(totals))


def _grid_filter(hypers: Floats, earlier: Floats, later: Floats) -> tuple[Floats, Floats]:
    """Predictive variances and log densities. The state is one number, so a grid can hold it."""
    (persistence, innovation_sd), params = MarkovGP.transition(hypers[:1]), hypers[1:]
    # The grid's spacing must stay under the size of an innovation.
    points = int(np.clip(3 * _GRID_LIMIT / innovation_sd, _MIN_GRID, _MAX_GRID))
    grid = np.linspace(-_GRID_LIMIT, _GRID_LIMIT, points)
    innovations = (grid - persistence * grid[:, None]) / innovation_sd
    transition = normalised(np.exp(-np.minimum(innovations**2 / 2, 200)))
    sd = warp(grid, params)[0]
    returns = np.concatenate([earlier[-math.ceil(_HISTORY * math.exp(hypers[0])) :], later])
    errors = (returns[:, None] - params[0]) / sd
    log_likelihoods = -(errors**2) / 2 - np.log(sd * math.sqrt(2 * math.pi))
    peaks = log_likelihoods.max(axis=1)
    predicted, totals = [normalised(np.exp(-(grid**2) / 2))], []
    for likelihood in np.exp(log_likelihoods - peaks[:, None]):
        joint = predicted[-1] * likelihood
        totals.append(joint.sum())
        predicted.append(joint @ transition / totals[-1])
    first = len(returns) - len(later)
    return np.array(predicted[first:]) @ sd**2, (np.log(totals) + peaks)[first:]
