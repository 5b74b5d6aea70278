"""crowd-kit's two models of pairwise comparisons. They give point estimates, as crowd-kit's do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import require_between, warn
from dicast.crowdkit._base import iterations, tolerance
from dicast.crowdkit._frames import complete_rows, factorized

_COLUMNS = ["left", "right", "label"]


class _Pairwise(ABC):
    scores_: pd.Series  # one for each contestant

    @abstractmethod
    def fit(self, data: pd.DataFrame) -> Self:
        """Learn from `data`, whose `label` is the one of `left` and `right` that won."""

    def fit_predict(self, data: pd.DataFrame) -> pd.Series:
        """Fit, and return each contestant's score."""
        return self.fit(data).scores_


def _coded(data: pd.DataFrame) -> tuple[Integers, Integers, np.ndarray, pd.Index]:
    """The two sides, whether the left one won, the contestants; -1 marks a row that nobody won."""
    every = pd.concat([data[name].astype(object) for name in _COLUMNS], ignore_index=True)
    _, names = factorized(every[: 2 * len(data)], sort=True)
    left, right, label = names.astype(object).get_indexer(every).reshape(3, -1)
    won = np.where(label == left, 1, np.where(label == right, 0, -1))
    if undecided := int((won < 0).sum()):
        warn(f"Left out {undecided:,} of the rows, whose label is neither of their sides.")
    return left, right, won, names.rename(None)


@dataclass(eq=False)
class BradleyTerry(_Pairwise):
    """Strengths by maximum likelihood, which sum to one. `dicast.rank` also gives intervals.

    Args:
        n_iter: The most iterations of Hunter's MM algorithm.
        tol: It stops once the strengths change by less than this in all.

    Example:
        >>> import pandas as pd
        >>> from dicast.crowdkit import BradleyTerry
        >>> data = pd.DataFrame({"left": "a", "right": "b", "label": list("aaab")})
        >>> BradleyTerry(n_iter=10).fit_predict(data).to_dict()
        {'a': 0.75, 'b': 0.25}
    """

    n_iter: int
    tol: float = 1e-5

    def fit(self, data: pd.DataFrame) -> Self:
        left, right, won, names = _coded(complete_rows(data, _COLUMNS))
        left, right, won, size = left[won >= 0], right[won >= 0], won[won >= 0], len(names)
        wins, limit = np.bincount(np.where(won, left, right), minlength=size), tolerance(self.tol)
        strength = np.full(size, 1 / max(size, 1))
        self.loss_history_: list[float] = []
        for _ in range(iterations(self.n_iter) if len(won) else 0):
            share = 1 / (strength[left] + strength[right])
            new = wins / (np.bincount(left, share, size) + np.bincount(right, share, size)).clip(
                1e-300
            )
            self.loss_history_.append(float(np.abs(new / new.sum() - strength).sum()))
            strength = new / new.sum()
            if self.loss_history_[-1] < limit:
                break
        self.scores_ = pd.Series(strength, names, dtype=float, name="agg_score")
        return self


@dataclass(eq=False)
class NoisyBradleyTerry(_Pairwise):
    """Each worker follows the scores with the chance `skills_`, or else says left with `biases_`.

    Args:
        n_iter: The most iterations of L-BFGS.
        tol: Its tolerance.
        regularization_ratio: The weight of a win and a loss against a contestant of score zero.
        random_state: It has no effect, since the start is not random.

    Example:
        >>> import pandas as pd
        >>> from dicast.crowdkit import NoisyBradleyTerry
        >>> data = pd.DataFrame({"worker": 1, "left": list("abab"), "right": list("baba")})
        >>> NoisyBradleyTerry().fit_predict(data.assign(label="a")).idxmax()
        'a'
    """

    n_iter: int = 100
    tol: float = 1e-5
    regularization_ratio: float = 1e-5
    random_state: int = 0

    def fit(self, data: pd.DataFrame) -> Self:
        require_between("regularization_ratio", self.regularization_ratio, 0, np.inf)
        data = complete_rows(data, ["worker", *_COLUMNS])
        left, right, won, names = _coded(data)
        worker, workers = factorized(data["worker"], sort=True)
        left, right, worker, sign = (x[won >= 0] for x in (left, right, worker, 2 * won - 1))
        size, count, weight = len(names), len(workers), self.regularization_ratio

        def loss(x: Floats) -> tuple[float, Floats]:
            score, skill, bias = np.split(x, [size, size + count])
            follows, guesses = (
                expit(sign * (score[left] - score[right])),
                expit(sign * bias[worker]),
            )
            careful = expit(skill)[worker]
            chance = (careful * follows + (1 - careful) * guesses).clip(1e-300)
            pull = sign * careful * follows * (1 - follows) / chance
            gradient = [
                np.bincount(left, pull, size)
                - np.bincount(right, pull, size)
                - weight * np.tanh(score / 2),
                np.bincount(worker, careful * (1 - careful) * (follows - guesses) / chance, count),
                np.bincount(worker, sign * (1 - careful) * guesses * (1 - guesses) / chance, count),
            ]
            value = np.log(chance).sum() + weight * (log_expit(score) + log_expit(-score)).sum()
            return -float(value), -np.concatenate(gradient)

        x, limit = np.repeat([0.0, 1.0, 0.0], [size, count, count]), tolerance(self.tol)
        if iterations(self.n_iter) and len(sign):
            options: Any = {"maxiter": self.n_iter}
            x = minimize(loss, x, jac=True, method="L-BFGS-B", tol=limit, options=options).x
        score, skill, bias = np.split(expit(x), [size, size + count])
        self.scores_ = pd.Series(score, names.rename("label"), name="agg_score")
        self.skills_ = pd.Series(skill, workers.rename(None), name="skill")
        self.biases_ = pd.Series(bias, workers.rename(None), name="bias")
        return self
