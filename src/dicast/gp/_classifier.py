"""Gaussian process classification, and decisions of least expected cost."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, require_between
from dicast.gp import _figures
from dicast.gp._kernels import Kernel
from dicast.gp._likelihoods import Categorical
from dicast.gp._supervised import Supervised

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ABSTAINED = -1


class GPClassifier(Supervised):
    """A Gaussian process classifier that integrates over its hyperparameters by MCMC.

    For two or more classes, P(class | x) = softmax(f(x)), where f has a Gaussian process prior.

    Args:
        kernel: A kernel of `dicast.gp`, or its text, such as "matern32-ard" or "linear+matern52".
        inducing: The most inducing points. With more distinct rows than that, the process is
            approximated. By default it is exact up to 800 rows, and otherwise has 200 points.
        latent_update: hmc, mmala, simplified-mmala, rmhmc or elliptical-slice.
        hyper_update: surrogate, non-centred, centred or pseudo-marginal.
        chains: The number of Markov chains.
        draws: The sweeps that each chain keeps, at least.
        max_draws: The chains go on until they converge, up to so many draws each. The default is
            100 `draws` / `chains` if `draws` is left as it is, and otherwise `draws` itself.
        warmup: The sweeps that each chain first spends on tuning.
        random_state: The seed. The same number gives the same fit on any number of threads.
        threads: The most threads to use.
        progress: Whether a long fit shows a progress bar.

    Attributes:
        classes_: The classes, sorted.
        hyperparameters_: The draws of each by name, as chains x draws.
        converged_: Whether all of those and the log likelihood have an R-hat of at most 1.01 and
            an effective sample size of at least 400.
        warnings_: Everything that the fit warned of.

    References:
        Williams and Barber (1998). Bayesian classification with Gaussian processes. IEEE
        Transactions on Pattern Analysis and Machine Intelligence 20(12).

    Example:
        >>> from dicast.gp import GPClassifier
        >>> X, y = [[0], [1], [2], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
        >>> model = GPClassifier(chains=1, draws=100, progress=False).fit(X, y)
        >>> model.predict([[0.5], [8.5]]).tolist()
        ['low', 'high']
    """

    def __init__(
        self,
        kernel: Kernel | str = "squared-exponential",
        *,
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
        self.kernel, self.inducing = kernel, inducing
        self.latent_update, self.hyper_update = latent_update, hyper_update
        self.chains, self.warmup = chains, warmup
        self.draws, self.max_draws = draws, max_draws
        self.random_state, self.threads, self.progress = random_state, threads, progress

    def _classes(self, labels: np.ndarray, dtype: Any) -> np.ndarray:
        check_classification_targets(labels)
        return np.unique(labels)

    def _likelihood(self, codes: Integers) -> Categorical:
        return Categorical(codes, len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        """The most probable class of each row of X."""
        codes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[codes])

    def decide(self, X: Any, costs: Any = None, *, abstain: float | None = None) -> np.ndarray:  # noqa: N803
        """The class of least expected cost, or None where giving no answer costs less.

        Args:
            X: Rows x columns.
            costs: True class x decision, in the order of `classes_`. By default a mistake costs 1.
            abstain: The cost of giving no answer. With the default costs, 0.1 answers where the
                likeliest class has a probability of 0.9 or more.
        """
        codes = decisions(self.predict_proba(X), costs, abstain)
        if abstain is None:
            return np.asarray(self.classes_[codes])
        return np.array([*self.classes_.tolist(), None], object)[codes]

    def plot(self, columns: Sequence[str | int] | None = None) -> "Figure":
        """The probabilities along each of some columns, with the others at their medians."""
        profiles = self._profiles(
            columns, lambda rows: self._band(rows, lambda each: each[..., self._plotted()])
        )
        return _figures.profiles(profiles, "probability", self.classes_[self._plotted()].tolist())

    def _plotted(self) -> list[int]:
        commonest = np.argsort(-np.bincount(self._data["codes"]), kind="stable")[:6]
        return [1] if len(commonest) == 2 else sorted(commonest.tolist())


def decisions(probabilities: Floats, costs: Any, abstain: float | None) -> Integers:
    """For each row, the index of the class of least expected cost, or `ABSTAINED`."""
    classes = probabilities.shape[1]
    try:
        matrix = 1 - np.eye(classes) if costs is None else np.array(costs, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (classes, classes) or not np.isfinite(matrix).all():
        raise InputError(
            f"costs must be {classes} x {classes} numbers: a row for each true class and a column "
            "for each decision, in the order of the classes."
        )
    expected = probabilities @ matrix
    if abstain is None:
        return np.asarray(expected.argmin(axis=1))
    require_between("abstain", abstain, -1e300, 1e300)
    return np.where(expected.min(axis=1) > abstain, ABSTAINED, expected.argmin(axis=1))
