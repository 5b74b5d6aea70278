"""Gaussian process regression of ordered grades."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dicast._data.posterior import Estimate
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, quoted, warn
from dicast.gp import _figures
from dicast.gp._kernels import Kernel
from dicast.gp._likelihoods import Ordinal
from dicast.gp._supervised import Supervised

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GPOrdinalRegressor(Supervised):
    """Predicts ordered grades from one Gaussian process and sampled thresholds.

    The grade at x is the number of thresholds below f(x) plus standard normal noise. The attributes
    and the other arguments are those of `GPClassifier`.

    Args:
        classes: The grades from the lowest to the highest, including unused ones. Numbers and
            ordered pandas categories need no list.
        sort_classes: True sorts `classes_` and the columns of probabilities by name, as
            scikit-learn's metrics assume. False keeps them from the lowest grade to the highest.
            So does None, but `predict_proba` then warns if the two orders differ.

    References:
        Chu and Ghahramani (2005). Gaussian processes for ordinal regression. JMLR 6.

    Example:
        >>> from dicast.gp import GPOrdinalRegressor
        >>> X, y = [[x] for x in range(15)], [1] * 5 + [2] * 5 + [3] * 5
        >>> model = GPOrdinalRegressor(chains=1, draws=100, progress=False).fit(X, y)
        >>> model.predict([[1], [13]]).tolist()
        [1, 3]
    """

    def __init__(
        self,
        kernel: Kernel | str = "squared-exponential",
        *,
        classes: Sequence[Any] | None = None,
        sort_classes: bool | None = None,
        inducing: int | None = None,
        latent_update: str = "hmc",
        hyper_update: str = "surrogate",
        chains: int = 4,
        draws: int = 200,
        max_draws: int | None = None,
        warmup: int = 120,
        random_state: Any = 0,
        threads: int | None = None,
        progress: bool = True,
    ) -> None:
        self.kernel, self.classes, self.inducing = kernel, classes, inducing
        self.sort_classes = sort_classes
        self.latent_update, self.hyper_update = latent_update, hyper_update
        self.chains, self.warmup = chains, warmup
        self.draws, self.max_draws = draws, max_draws
        self.random_state, self.threads, self.progress = random_state, threads, progress

    def _classes(self, labels: np.ndarray, dtype: Any) -> np.ndarray:
        if self.classes is not None:
            if isinstance(self.classes, str) or len(set(self.classes)) < len(self.classes):
                raise InputError(f"classes must list each grade once, not {self.classes!r}.")
            return np.array(self.classes)
        if getattr(dtype, "ordered", False):
            return np.asarray(dtype.categories)
        found = np.unique(labels)
        if any(isinstance(grade, str) for grade in found.tolist()):
            raise InputError(
                f"The grades {quoted(found)} are not numbers, so their order is not known. Declare "
                "the classes from the lowest grade to the highest."
            )
        if len(found) > 0.6 * len(labels) and (found % 1 != 0).any():
            raise InputError(
                f"y looks continuous, with {len(found):,} values in {len(labels):,} rows. Round it "
                "to grades, or declare the classes."
            )
        return found

    def _likelihood(self, codes: Integers) -> Ordinal:
        return Ordinal(codes, len(self.classes_))

    def _targets(self, y: Any, rows: int) -> dict[str, np.ndarray]:
        """`codes` count from the lowest grade. `ranks` has the code of each of `classes_`."""
        if self.sort_classes not in (None, True, False):
            raise InputError(f"sort_classes must be True or False, not {self.sort_classes!r}.")
        data = super()._targets(y, rows)
        if self.sort_classes:
            data["ranks"] = np.argsort(self.classes_)
            self.classes_: np.ndarray = self.classes_[data["ranks"]]
        return data

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """Rows x `classes_` probabilities, averaged over the function and the hyperparameters."""
        probabilities, names = super().predict_proba(X), self.classes_.tolist()
        if self.sort_classes is None and names != sorted(names):
            warn(
                f"The columns of these probabilities are {quoted(names)}, but scikit-learn's "
                f"metrics take them to be {quoted(sorted(names))}, and would give wrong scores. "
                "Set sort_classes=True to score them, or False to keep this order."
            )
        return probabilities[:, self._ranks()]

    def predict_band(self, X: Any) -> Estimate:  # noqa: N803
        """The probabilities as `mean`, with their 90% intervals. Each is rows x `classes_`."""
        return Estimate._make(part[:, self._ranks()] for part in super().predict_band(X))

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        """Each row's median grade, which has the least expected absolute error."""
        codes = medians(super().predict_proba(X))
        return np.asarray(self.classes_[np.argsort(self._ranks())[codes]])

    def plot(self, columns: Sequence[str | int] | None = None) -> "Figure":
        """The mean grade along each of some columns, with the others at their medians."""
        profiles = self._profiles(
            columns, lambda rows: self._band(rows, lambda each: each @ self._grades()[:, None])
        )
        return _figures.profiles(profiles, "mean grade", ["mean grade"])

    def _grades(self) -> Floats:
        """The grades' values from the lowest, or their ranks from 1 if they are not numbers."""
        try:
            return np.array(self.classes_[np.argsort(self._ranks())], float)
        except ValueError:
            return np.arange(1.0, len(self.classes_) + 1)


def medians(probabilities: Floats) -> Integers:
    return np.asarray((probabilities.cumsum(axis=1) < 0.5).sum(axis=1))
