"""What the classifier and the ordinal regressor share: a process over rows of features."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from dicast._data.posterior import Estimate
from dicast._engine.run import Run
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, counted, quoted, require_choice, require_whole
from dicast.gp import _figures, _inducing
from dicast.gp._base import LatentGaussian
from dicast.gp._inducing import Scaling
from dicast.gp._kernels import Kernel, Pairs, make_kernel
from dicast.gp._likelihoods import MAX_CLASSES, Categorical, Ordinal
from dicast.gp._model import LatentModel
from dicast.gp._outliers import Place, is_outlier, outlier_notices, row_number
from dicast.gp._points import OFFSET, PointsGP
from dicast.gp._sampler.sampling import SamplerOptions
from dicast.gp._sampler.updates import HYPER_UPDATES, LATENT_UPDATES
from dicast.mcmc._validation import read_rows

_NODES = 4  # quadrature nodes for each draw, over a new row's variance given the inducing points
_ENTRIES_AT_ONCE = 20_000_000
_MAX_INDUCING, _MAX_METRIC = 5000, 4000
_INDUCING_STREAM, _NODE_STREAM = 1 << 20, (1 << 20) + 1
_MISSING = ("None", "nan", "<NA>", "inf", "-inf")
_PANELS, _PROFILE_POINTS = 6, 60
_FARTHEST = 1e3  # in scaled units; a farther row would swamp the others in a linear kernel
_OUTLIER_ADVICE = (
    "The column was scaled without it. Correct it if it is a mistake or a code for a missing "
    "value, and take logs of a very skewed column."
)


class Supervised(ClassifierMixin, LatentGaussian):  # type: ignore[misc]
    _names: ClassVar[tuple[str, ...]] = ("classes_",)

    kernel: Kernel | str
    inducing: int | None
    latent_update: str
    hyper_update: str

    @abstractmethod
    def _likelihood(self, codes: Integers) -> Categorical | Ordinal: ...

    @abstractmethod
    def _classes(self, labels: np.ndarray, dtype: Any) -> np.ndarray:
        """The classes of the `labels`, in order. `dtype` is that of y as it was given."""

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """Sample the posterior. X is rows x columns in any units, and y their classes."""
        return self._fit_table(X, y, row_number)

    def _fit_table(self, table: Any, y: Any, place: Place) -> Self:
        rows, run = read_rows(self, table, fitting=True), self._run()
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
        if "mala" in self.latent_update or self.latent_update == "rmhmc":
            self._check_metric(len(points) * self._likelihood(targets["codes"]).outputs)
        notices = outlier_notices(rows, self._columns(), place, _OUTLIER_ADVICE)
        if self.inducing is None and _inducing.match_inducing_points(scaled, points) is None:
            notices.append(
                f"With more than {_inducing.MAX_EXACT_ROWS} distinct rows, the process is "
                f"approximated through {len(points)} inducing points. A higher `inducing` is "
                "closer and slower."
            )
        data = {"rows": scaled, "anchors": points, **targets}  # these keys are stored
        data |= {"centre": scaling.centre, "factor": scaling.factor}
        return self._fit(data, run, notices)

    def _check_metric(self, size: int) -> None:
        if size > _MAX_METRIC:
            raise InputError(
                f"{self.latent_update} would factor a metric of {size:,} rows at each step, past "
                f"its limit of {_MAX_METRIC:,}. Use latent_update='hmc', or fewer inducing points."
            )

    def _targets(self, y: Any, rows: int) -> dict[str, np.ndarray]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        try:
            labels = column_or_1d(y, warn=True)
            for row, label in enumerate(labels.tolist()):
                if not isinstance(label, str) and str(label) in _MISSING:
                    raise InputError(
                        f"y is missing (NaN) or infinite in row {row} (from 0). Drop the row."
                    )
            self.classes_ = self._classes(labels, getattr(y, "dtype", None))
        except (ValueError, TypeError) as error:
            raise InputError(str(error)) from None
        if len(labels) != rows:
            raise InputError(f"X has {counted(rows, 'row')}, but y has {len(labels):,}.")
        if not 1 < len(self.classes_) <= MAX_CLASSES:
            raise InputError(
                f"y has {counted(len(self.classes_), 'class')} ({quoted(self.classes_)}), and "
                f"needs from 2 to {MAX_CLASSES}. Check that it is the right column."
            )
        codes = {name: code for code, name in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in codes]:
            raise InputError(f"y has {quoted(unknown, 1)}, which is not among {quoted(codes, 12)}.")
        return {"codes": np.array([codes[label] for label in labels.tolist()], np.int64)}

    def _options(self) -> SamplerOptions:
        require_choice("latent_update", self.latent_update, LATENT_UPDATES)
        require_choice("hyper_update", self.hyper_update, HYPER_UPDATES)
        return super()._options()._replace(latent=self.latent_update, hyper=self.hyper_update)

    def _scaling(self) -> Scaling:
        return Scaling(self._data["centre"], self._data["factor"])

    def _process(self) -> PointsGP:
        rows, points = self._data["rows"], self._data["anchors"]
        columns = list(compress(self._columns(), self._scaling().used))
        inducing = points, _inducing.match_inducing_points(rows, points)
        kernel, centred = make_kernel(self.kernel), self.hyper_update == "centred"
        return PointsGP(kernel, rows, inducing, columns, OFFSET, full_rank=centred)

    def _model(self) -> LatentModel:
        return LatentModel(self._process(), self._likelihood(self._data["codes"]))

    def _over_draws(self, rows: Floats, reduce: Callable[[Floats], Any]) -> list[Any]:
        """For each block of scaled rows, `reduce` of the draws x rows x classes probabilities."""
        process, likelihood = self._process(), self._likelihood(self._data["codes"])
        kept = list(self._kept(LatentModel(process, likelihood)))
        # The same nodes serve every row, so that a row's result does not depend on the others.
        rng, count = Run(self._seed).stream(_NODE_STREAM), len(kept) * _NODES // 2
        ranks = rng.permuted(np.tile(np.arange(count), (likelihood.outputs, 1)), axis=1).T
        # A Latin hypercube of normal quantiles, each with its mirror image.
        half = ndtri((ranks + 0.5) / count).reshape(len(kept), -1, 1, likelihood.outputs)
        nodes = np.concatenate([half, -half], axis=1)
        width = max(len(kept) * _NODES * len(self.classes_), 5 * len(process.points))
        found = []
        for block in np.array_split(rows, len(rows) * width // _ENTRIES_AT_ONCE + 1):
            pairs, probabilities = Pairs(block, process.points), []
            for (kernel_params, params, whitened), offsets in zip(kept, nodes, strict=True):
                mean, sd = process.conditional(kernel_params, whitened, pairs)
                values = (mean + sd[:, None] * offsets).reshape(-1, likelihood.outputs)
                at_nodes = likelihood.probabilities(values, params)
                probabilities.append(at_nodes.reshape(_NODES, len(block), -1))
            found.append(reduce(np.concatenate(probabilities)))
        return found

    def _scaled(self, table: Any) -> Floats:
        rows = read_rows(self, table, fitting=False)
        return self._scaling()(rows).clip(-_FARTHEST, _FARTHEST)

    def _band(self, rows: Floats, of: Callable[[Floats], Floats]) -> Estimate:
        parts = self._over_draws(rows, lambda probabilities: Estimate.of(of(probabilities)))
        return Estimate._make(map(np.concatenate, zip(*parts, strict=True)))

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """Rows x classes probabilities, averaged over the function and the hyperparameters."""
        return np.concatenate(self._over_draws(self._scaled(X), lambda each: each.mean(axis=0)))

    def predict_band(self, X: Any) -> Estimate:  # noqa: N803
        """The probabilities as `mean`, with their 90% intervals. Each is rows x classes."""
        return self._band(self._scaled(X), lambda probabilities: probabilities)

    def _profiles(
        self, columns: Sequence[str | int] | None, of: Callable[[Floats], Floats]
    ) -> list[_figures.Profile]:
        """Predictions along each of the `columns`. `of` turns probabilities into curves."""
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
        lines = np.tile(np.median(rows, axis=0), (len(plotted), _PROFILE_POINTS, 1))
        for line, at in zip(lines, plotted, strict=True):
            values = rows[usual[:, at], at]
            line[:, at] = np.linspace(values.min(), values.max(), _PROFILE_POINTS)
        band = self._band(np.concatenate(lines), of)
        return [
            _figures.Profile(
                names[used[at]],
                scaling.undo(line)[:, at],
                Estimate._make(np.split(part, len(lines))[number] for part in band),
                scaling.undo(rows)[usual[:, at], at],
            )
            for number, (line, at) in enumerate(zip(lines, plotted, strict=True))
        ]

    def _most_informative(self) -> list[int]:
        """The columns whose means differ most between the classes."""
        rows, codes = self._data["rows"], self._data["codes"]
        sums = np.eye(len(self.classes_))[codes].T @ rows
        between = (sums**2 / np.bincount(codes, minlength=len(sums)).clip(1)[:, None]).sum(axis=0)
        return sorted(np.argsort(-between, kind="stable")[:_PANELS].tolist())
