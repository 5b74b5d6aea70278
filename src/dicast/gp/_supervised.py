"""What the classifier and the ordinal regressor share: a probability for each class."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import column_or_1d

from dicast._data.posterior import Estimate
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, counted, quoted, require_choice
from dicast.gp._base import Observed
from dicast.gp._likelihoods import MAX_CLASSES, Categorical, Ordinal
from dicast.gp._model import LatentModel
from dicast.gp._outliers import Place
from dicast.gp._points import PointsGP
from dicast.gp._sampler.sampling import SamplerOptions
from dicast.gp._sampler.updates import HYPER_UPDATES, LATENT_UPDATES
from dicast.gp._tabular import PANELS, Tabular, joined

_NODES = 4  # quadrature nodes for each draw, over a new row's variance given the inducing points
_MAX_METRIC = 4000
_MISSING = ("None", "nan", "<NA>", "inf", "-inf")


class Supervised(ClassifierMixin, Tabular):  # type: ignore[misc]
    _names: ClassVar[tuple[str, ...]] = ("classes_",)

    latent_update: str
    hyper_update: str

    @abstractmethod
    def _likelihood(self, codes: Integers) -> Categorical | Ordinal: ...

    @abstractmethod
    def _classes(self, labels: np.ndarray, dtype: Any) -> np.ndarray:
        """The classes of the `labels`, in order. `dtype` is that of y as it was given."""

    def _check_targets(self, y: Any, data: dict[str, np.ndarray], place: Place) -> list[str]:
        size = len(data["anchors"]) * self._likelihood(data["codes"]).outputs
        if size > _MAX_METRIC and ("mala" in self.latent_update or self.latent_update == "rmhmc"):
            raise InputError(
                f"{self.latent_update} would factor a metric of {size:,} rows at each step, past "
                f"its limit of {_MAX_METRIC:,}. Use latent_update='hmc', or fewer inducing points."
            )
        return []

    def _targets(self, y: Any, rows: int) -> dict[str, np.ndarray]:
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

    def _process(self) -> PointsGP:
        return self._points_process(full_rank=self.hyper_update == "centred")

    def _model(self) -> LatentModel:
        return LatentModel(self._process(), self._likelihood(self._data["codes"]))

    def _ranks(self) -> Integers:
        """The code of each of `classes_`."""
        return self._data.get("ranks", np.arange(len(self.classes_)))

    def _observed(self) -> Observed:
        return Observed("y", "row", self.classes_[np.argsort(self._ranks())[self._data["codes"]]])

    def _over_draws(
        self, rows: Floats, at: Callable[[Floats, Floats], Floats], reduce: Callable[[Floats], Any]
    ) -> list[Any]:
        """For each block of scaled rows, `reduce` of the draws x rows of `at(values, params)`."""
        process, likelihood = self._process(), self._likelihood(self._data["codes"])
        kept = list(self._kept(LatentModel(process, likelihood)))
        nodes, found = self._nodes(len(kept), _NODES, likelihood.outputs), []
        for pairs in self._blocks(rows, len(kept) * _NODES * len(self.classes_)):
            draws = []
            for (kernel_params, params, whitened), offsets in zip(kept, nodes, strict=True):
                mean, sd = process.conditional(kernel_params, whitened, pairs)
                at_nodes = at((mean + sd[:, None] * offsets).reshape(-1, mean.shape[1]), params)
                draws.append(at_nodes.reshape(_NODES, len(mean), *at_nodes.shape[1:]))
            found.append(reduce(np.concatenate(draws)))
        return found

    def _band(self, rows: Floats, of: Callable[[Floats], Floats]) -> Estimate:
        """The band of what `of` makes of the probabilities, at scaled rows."""
        at = self._likelihood(self._data["codes"]).probabilities
        return joined(self._over_draws(rows, at, lambda draws: Estimate.of(of(draws))))

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """Rows x classes probabilities, averaged over the function and the hyperparameters."""
        rows, at = self._scaled(X), self._likelihood(self._data["codes"]).probabilities
        return np.concatenate(self._over_draws(rows, at, lambda draws: draws.mean(axis=0)))

    def predict_band(self, X: Any) -> Estimate:  # noqa: N803
        """The probabilities as `mean`, with their 90% intervals. Each is rows x classes."""
        return self._band(self._scaled(X), lambda probabilities: probabilities)

    def predict_latent(self, X: Any) -> Estimate:  # noqa: N803
        """The latent function at each row of X as `mean`, with the ends of its 90% interval.

        For grades it is on the scale of the thresholds. For two classes it is the log odds of the
        second. For more it has a last axis with each class's logit, and those sum to zero.
        """
        rows = self._scaled(X)
        return joined(self._over_draws(rows, lambda f, _: self._as_latent(f), Estimate.of))

    def _as_latent(self, values: Floats) -> Floats:
        if values.shape[-1] == 1:
            return values[..., 0]
        return Categorical(np.empty(0, np.int64), len(self.classes_)).logits(values)

    def _most_informative(self) -> list[int]:
        """The columns whose means differ most between the classes."""
        rows, codes = self._data["rows"], self._data["codes"]
        sums = np.eye(len(self.classes_))[codes].T @ rows
        between = (sums**2 / np.bincount(codes, minlength=len(sums)).clip(1)[:, None]).sum(axis=0)
        return sorted(np.argsort(-between, kind="stable")[:PANELS].tolist())
