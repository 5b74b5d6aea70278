"""The log-Gaussian Cox process."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln
from sklearn.utils.validation import check_is_fitted

from dicast._data.posterior import Estimate
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, counted, quoted, require_whole
from dicast.gp import _figures, _inducing
from dicast.gp._base import LatentGaussian, Observed, as_columns
from dicast.gp._kernels import Bound, Kernel, Stationary, Units
from dicast.gp._likelihoods import Poisson
from dicast.gp._model import GaussianProcess, LatentModel
from dicast.gp._outliers import Place, outlier_notices, row_number
from dicast.gp._parsing import make_kernel
from dicast.gp._points import PointsGP
from dicast.gp._structured import GridGP
from dicast.mcmc._validation import read_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELLS, _MAX_CELLS = {1: 128, 2: 64}, {1: _inducing.MAX_EXACT_ROWS, 2: 256}
_DRAWS = {1: 250, 2: 800}


class GPIntensity(LatentGaussian):
    """The rate of events in time or in a plane, whose log is a Gaussian process on a grid.

    The count in a cell is Poisson, with a mean proportional to exp(f(cell)). The arguments and the
    attributes that are not listed here are those of `GPClassifier`.

    Args:
        kernel: In a plane it is a product over the two axes, and is a squared exponential or a
            Matern.
        window: Where events were looked for, as (low, high) or ((low, high), (low, high)). The
            default is the events' range, widened by their mean spacing.
        cells: The number along each axis; by default 128 in time and 64 in a plane.
        draws: By default at least 250 in time and 800 in a plane.

    Attributes:
        window_: Axes x (low, high).
        centres_: The cells' centres along each axis.
        intensity_: The events per unit as `mean`, with the `low` and `high` ends of its 90%
            interval. Each has the shape (cells,) or (cells, cells).

    References:
        Møller, Syversveen and Waagepetersen (1998). Log Gaussian Cox processes. Scandinavian
        Journal of Statistics 25(3).

    Example:
        >>> from dicast.gp import GPIntensity
        >>> model = GPIntensity(window=(0, 10), cells=20, chains=1, draws=100, progress=False)
        >>> model.fit([0.5, 1.1, 1.3, 2.0, 2.2, 7.5]).intensity_.mean.shape
        (20,)
    """

    def __init__(
        self,
        kernel: Kernel | str = "squared-exponential",
        *,
        window: Any = None,
        cells: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        max_draws: int | None = None,
        warmup: int = 150,
        random_state: Any = 0,
        threads: int | None = None,
        progress: bool = True,
    ) -> None:
        self.kernel, self.window, self.cells = kernel, window, cells
        self.chains, self.warmup = chains, warmup
        self.draws, self.max_draws = draws, max_draws
        self.random_state, self.threads, self.progress = random_state, threads, progress

    def fit(self, X: Any, y: None = None) -> Self:  # noqa: N803
        """Sample the posterior. X has a row for each event: its time, or its two coordinates."""
        return self._fit_table(X, row_number)

    def _fit_table(self, table: Any, place: Place) -> Self:
        events = read_rows(self, as_columns(table), fitting=True)
        if (axes := events.shape[1]) > 2:
            raise InputError(f"Events have one or two coordinates, but X has {axes} columns.")
        cells = _CELLS[axes] if self.cells is None else self.cells
        require_whole("cells", cells, 2)
        if cells > _MAX_CELLS[axes]:
            raise InputError(f"cells may be at most {_MAX_CELLS[axes]} here, not {cells:,}.")
        data = {"events": events, "window": self._window(events), "cells": np.array([cells])}
        advice = "It stretches the window, so that the other events share few cells."
        notices = outlier_notices(events, self._columns(), place, advice)
        return self._fit(data, self._run(), notices if self.window is None else [])

    def _window(self, events: Floats) -> Floats:
        low, high = events.min(axis=0), events.max(axis=0)
        if self.window is None:
            if (flat := low == high).any():
                name = quoted([self._columns()[flat.argmax()]])
                raise InputError(f"All events have the same {name}, so give their window.")
            margin = (high - low) / (len(events) - 1)
            return np.column_stack([low - margin, high + margin])
        try:
            window = np.array(self.window, float).reshape(events.shape[1], 2)
        except (TypeError, ValueError):
            window = np.full((1, 2), np.nan)
        if not (np.isfinite(window).all() and (window[:, 0] < window[:, 1]).all()):
            raise InputError(
                f"window must be a low and a higher end for each of {counted(len(low), 'column')}, "
                f"not {self.window!r}."
            )
        return window

    def _default_draws(self) -> int:
        return _DRAWS[self.n_features_in_]

    def _cells(self, locations: Floats) -> Integers:
        """The index of the cell that holds each of the `locations`."""
        (low, high), count = self._data["window"].T, int(self._data["cells"][0])
        if (outside := ((locations < low) | (locations > high)).any(axis=1)).any():
            row = int(outside.argmax())
            raise InputError(
                f"Row {row} (from 0), at {locations[row].tolist()}, is outside the window "
                f"{self._data['window'].tolist()}. Fit with a wider window, or drop the row."
            )
        # The rounding keeps an event on a cell's edge in the same cell in any units.
        index = (
            np.round((locations - low) / (high - low) * count, 7).astype(int).clip(max=count - 1)
        )
        return np.asarray(np.ravel_multi_index(tuple(index.T), (count,) * len(low)))

    def _counts(self) -> Integers:
        total = int(self._data["cells"][0]) ** self.n_features_in_
        return np.bincount(self._cells(self._data["events"]), minlength=total)

    def _likelihood(self) -> Poisson:
        counts = self._counts()
        return Poisson(counts, float(counts.mean()))

    def _model(self) -> LatentModel:
        given, count = make_kernel(self.kernel), int(self._data["cells"][0])
        inputs = np.diff(self._data["window"])[:, 0] / self._span()
        # Lengths under the default prior are reported as shares of the window.
        kernel = given._bind(Units(self._columns(), inputs > 0, inputs, 1.0, 1 / self._span()))
        # The cells' centres, scaled as any inputs are.
        axis = (np.arange(count) + 0.5 - count / 2) / count * self._span()
        process: GaussianProcess
        if self.n_features_in_ == 1:
            rows = axis[:, None]
            points = _inducing.farthest_first(rows)
            inducing = points, _inducing.match_inducing_points(rows, points)
            process = PointsGP(kernel, rows, inducing, self._columns(), 0)
        elif isinstance(given, Stationary) and isinstance(kernel, Bound):
            process = GridGP(kernel, [axis, axis], self._columns())
        else:
            raise InputError(
                f"In a plane the kernel cannot be {given}. Use a squared exponential or a Matern."
            )
        return LatentModel(process, self._likelihood())

    def _observed(self) -> Observed:
        return Observed("count", "cell", self._counts())

    def _span(self) -> float:
        """The window's width in scaled units."""
        return math.sqrt(12 / self.n_features_in_)

    def _cell_size(self) -> float:
        return float(np.prod(np.diff(self._data["window"]) / self._data["cells"][0]))

    def _log_jacobian(self) -> float:
        """The log Jacobian from the cells' counts to the density of the events themselves."""
        counts = self._counts()
        return float(gammaln(counts + 1).sum() - counts.sum() * math.log(self._cell_size()))

    def _summarize(self, draws: Any, notices: list[str]) -> None:
        super()._summarize(draws, notices)
        rates, count = np.exp(list(self._log_intensities())), int(self._data["cells"][0])
        self.window_ = self._data["window"]
        self.centres_ = [
            low + (np.arange(count) + 0.5) / count * (high - low) for low, high in self.window_
        ]
        grids = np.reshape(rates, (len(rates), *[count] * self.n_features_in_))
        self.intensity_ = Estimate.of(grids)

    def predict(self, X: Any) -> Floats:  # noqa: N803
        """The mean intensity at each row of X, which must lie inside the window."""
        return self.predict_band(X).mean

    def predict_band(self, X: Any) -> Estimate:  # noqa: N803
        """The intensity at each row of X as `mean`, with the ends of its 90% interval."""
        cells = self._cells(read_rows(self, as_columns(X), fitting=False))
        return Estimate._make(part.ravel()[cells] for part in self.intensity_)

    def predict_latent(self, X: Any) -> Estimate:  # noqa: N803
        """The log intensity at each row of X as `mean`, with the ends of its 90% interval."""
        check_is_fitted(self)
        return Estimate.of(self.sample_latent(X, len(self._draws.kept_hypers)))

    def _latent_draws(self, table: Any, chosen: Integers, rng: Generator) -> Floats:
        cells = self._cells(read_rows(self, as_columns(table), fitting=False))
        return np.array([logs[cells] for logs in self._log_intensities(chosen)])

    def _log_intensities(self, chosen: Integers | None = None) -> Iterator[Floats]:
        """Each cell's, in each of the `chosen` kept draws."""
        model, likelihood = self._model(), self._likelihood()
        for kernel_params, params, whitened in self._kept(model, chosen):
            values = model.process.cov_factor(kernel_params).times(whitened)
            yield likelihood.log_rates(values, params) - math.log(self._cell_size())

    def plot(self) -> "Figure":
        """The intensity with its 90% band, and the events."""
        check_is_fitted(self)
        events, columns = self._data["events"], self._columns()
        if len(columns) == 1:
            return _figures.curve(self.centres_[0], self.intensity_, events[:, 0], columns[0])
        return _figures.maps(self.intensity_, self.window_, events, columns)
