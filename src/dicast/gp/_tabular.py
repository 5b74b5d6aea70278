"""What the classifier and the two regressors share: a process over the rows of a table."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from dicast._data.posterior import Estimate
from dicast._engine.run import Run
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, quoted, require_whole
from dicast.gp import _figures, _inducing
from dicast.gp._base import LatentGaussian
from dicast.gp._inducing import Scaling
from dicast.gp._kernels import Kernel, Pairs, Units
from dicast.gp._outliers import Place, is_outlier, outlier_notices, row_number
from dicast.gp._parsing import make_kernel
from dicast.gp._points import OFFSET, PointsGP
from dicast.mcmc._validation import read_rows

_ENTRIES_AT_ONCE = 20_000_000
_MAX_INDUCING = _MAX_JOINT_ROWS = 5000
_INDUCING_STREAM, _NODE_STREAM = 1 << 20, (1 << 20) + 1
_PROFILE_POINTS = 60
PANELS = 6
_FARTHEST = 1e3  # in scaled units; a farther row would swamp the others in a linear kernel
_OUTLIER_ADVICE = (
    "The column was scaled without it. Correct it if it is a mistake or a code for a missing "
    "value, and take logs of a very skewed column."
)


class Tabular(LatentGaussian):
    kernel: Kernel | str
    inducing: int | None

    @abstractmethod
    def _targets(self, y: Any, rows: int) -> dict[str, np.ndarray]:
        """What `_data` keeps of y."""

    def _check_targets(self, y: Any, data: dict[str, np.ndarray], place: Place) -> list[str]:
        """The last check before sampling. It may refuse, or return something to warn of."""
        return []

    @abstractmethod
    def _process(self) -> PointsGP: ...

    @abstractmethod
    def _as_latent(self, values: Floats) -> Floats:
        """The latent function as the user reads it, from values whose last axis is the output."""

    @abstractmethod
    def _most_informative(self) -> list[int]:
        """The columns to plot, as indices among those that vary."""

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """Sample the posterior. X is rows x columns in any units, and y has a value for each."""
        return self._fit_table(X, y, row_number)

    def _fit_table(self, table: Any, y: Any, place: Place) -> Self:
        rows, run = read_rows(self, table, fitting=True), self._run()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        targets = self._targets(y, len(rows))
        if self.inducing is not None:
            require_whole("inducing", self.inducing, 1)
        if min(self.inducing or 0, len(rows)) > _MAX_INDUCING:
            raise InputError(f"inducing may be at most {_MAX_INDUCING:,}, not {self.inducing:,}.")
        scaling = Scaling.of(rows)
        scaled = scaling(rows).clip(-_FARTHEST, _FARTHEST)
        points = _inducing.choose_inducing_points(
            scaled, self.inducing, run.stream(_INDUCING_STREAM)
        )
        data = {"rows": scaled, "anchors": points, **targets}  # these keys are stored
        data |= {"centre": scaling.centre, "factor": scaling.factor}
        notices = outlier_notices(rows, self._columns(), place, _OUTLIER_ADVICE)
        notices += self._check_targets(y, data, place)
        if self.inducing is None and _inducing.match_inducing_points(scaled, points) is None:
            notices.append(
                f"With more than {_inducing.MAX_EXACT_ROWS} distinct rows, the process is "
                f"approximated through {len(points)} inducing points. A higher `inducing` is "
                "closer and slower."
            )
        return self._fit(data, run, notices)

    def _scaling(self) -> Scaling:
        return Scaling(self._data["centre"], self._data["factor"])

    def _scaled(self, table: Any) -> Floats:
        rows = read_rows(self, table, fitting=False)
        return self._scaling()(rows).clip(-_FARTHEST, _FARTHEST)

    def _units(self) -> Units:
        factor, used = self._data["factor"], self._scaling().used
        return Units(self._columns(), used, 1 / np.where(factor > 0, factor, 1.0)[used])

    def _points_process(self, offset: float = OFFSET, **options: bool) -> PointsGP:
        rows, points, units = self._data["rows"], self._data["anchors"], self._units()
        inducing = points, _inducing.match_inducing_points(rows, points)
        kernel, columns = make_kernel(self.kernel), list(compress(units.columns, units.used))
        return PointsGP(kernel._bind(units), rows, inducing, columns, offset, **options)

    def _blocks(self, rows: Floats, entries: int) -> list[Pairs]:
        """The `rows` beside the inducing points, in blocks. Each row needs so many `entries`."""
        points = self._data["anchors"]
        count = len(rows) * max(entries, 5 * len(points)) // _ENTRIES_AT_ONCE + 1
        return [Pairs(block, points) for block in np.array_split(rows, min(count, len(rows)))]

    def _nodes(self, draws: int, nodes: int, outputs: int) -> Floats:
        """Draws x nodes x 1 x outputs: a Latin hypercube of normal quantiles, and its mirror image.

        The same nodes serve every row, so that a row's result does not depend on the others.
        """
        rng, count = Run(self._seed).stream(_NODE_STREAM), draws * nodes // 2
        ranks = rng.permuted(np.tile(np.arange(count), (outputs, 1)), axis=1).T
        half = ndtri((ranks + 0.5) / count).reshape(draws, -1, 1, outputs)
        return np.concatenate([half, -half], axis=1)

    def _latent_draws(self, table: Any, chosen: Integers, rng: Generator) -> Floats:
        rows, process = self._scaled(table), self._process()
        if len(rows) > _MAX_JOINT_ROWS:
            raise InputError(
                f"Joint draws can be made at up to {_MAX_JOINT_ROWS:,} rows, and X has "
                f"{len(rows):,}. Give fewer rows, or use predict_latent."
            )
        pairs, among = Pairs(rows, process.points), Pairs(rows, rows)
        kept = self._kept(self._model(), chosen)
        draws = [process.draw(params, whitened, pairs, among, rng) for params, _, whitened in kept]
        return self._as_latent(np.array(draws))

    def _profiles(
        self, columns: Sequence[str | int] | None, band_at: Callable[[Floats], Estimate]
    ) -> list[_figures.Profile]:
        """Predictions along each of the `columns`. `band_at` gives rows x curves at scaled rows."""
        check_is_fitted(self)
        scaling, rows = self._scaling(), self._data["rows"]
        used, names = np.flatnonzero(scaling.used), self._columns()
        indices = {names[column]: at for at, column in enumerate(used)}
        wanted = [columns] if isinstance(columns, str) else list(map(str, columns or []))
        if unknown := [name for name in wanted if name not in indices]:
            raise InputError(
                f"No column that varies is called {quoted(unknown)}: {quoted(indices)}."
            )
        plotted = [indices[name] for name in wanted] or self._most_informative()
        usual = ~is_outlier(rows)
        lines = np.tile(np.median(rows, axis=0), (len(plotted), self._profile_points(), 1))
        for line, at in zip(lines, plotted, strict=True):
            values = rows[usual[:, at], at]
            line[:, at] = np.linspace(values.min(), values.max(), len(line))
        band = band_at(np.concatenate(lines))
        return [
            _figures.Profile(
                names[used[at]],
                scaling.undo(line)[:, at],
                Estimate._make(np.split(part, len(lines))[number] for part in band),
                scaling.undo(rows)[usual[:, at], at],
            )
            for number, (line, at) in enumerate(zip(lines, plotted, strict=True))
        ]

    def _profile_points(self) -> int:
        """A function of one column gets a plot's whole detail, since it may have many cycles."""
        return _PROFILE_POINTS * (PANELS if self._data["rows"].shape[1] == 1 else 1)


def joined(parts: Sequence[Estimate]) -> Estimate:
    """The estimates for several blocks of rows, as one."""
    return Estimate._make(map(np.concatenate, zip(*parts, strict=True)))
