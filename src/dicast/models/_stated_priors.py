"""`ibcc` for two classes, with the user's priors for the prevalence and for some raters.

References:
    Joseph, Gyorkos and Coupal (1995). Bayesian estimation of disease prevalence and the parameters
    of diagnostic tests in the absence of a gold standard. American Journal of Epidemiology 141(3).
"""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import Generator

from dicast._data.posterior import INTERVAL, NORMAL_MARGIN
from dicast._data.ratings import BaseRatings, PartitionedRatings
from dicast._engine.chain import Sweep
from dicast._io.matching import find_ids
from dicast._io.options import Priors
from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, quoted
from dicast.models._base.confusion import draw_log_dirichlet
from dicast.models._priors.label_prior import ClassShares, LabelPrior
from dicast.models.ibcc import IBCC

Counts = tuple[float, ...]


@dataclass(frozen=True)
class _StatedShares(ClassShares):
    counts: Counts = (1.0, 1.0)

    def update(self, state: Floats, counts: Floats, sweep: Sweep, rng: Generator) -> Floats:
        return rng.dirichlet(counts + self.counts).clip(1e-300)


@dataclass(frozen=True, kw_only=True)
class WithPriors(IBCC):
    """It is stored as `ibcc`, whose predictions need only the draws."""

    shares: Counts | None
    rows: tuple[tuple[int, int, Counts], ...]  # a rater, a true class, and the answers' counts

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(IBCC)}

    def _update(self, rng: Generator, prior: Floats, answers: Floats) -> tuple[Floats, Floats]:
        weights, matrices = super()._update(rng, prior, answers)
        for rater, true, counts in self.rows:
            matrices[rater, true] = draw_log_dirichlet(rng, answers[rater, true] + counts)
        return weights, matrices

    def _label_prior(self, ratings: PartitionedRatings) -> LabelPrior:
        return (
            super()._label_prior(ratings)
            if self.shares is None
            else _StatedShares(2, counts=self.shares)
        )


def with_priors(model: IBCC, ratings: BaseRatings, positive: int, priors: Priors) -> WithPriors:
    if len(ratings.classes) != 2 or ratings.by_item.features is not None:
        raise InputError(
            f"Priors need two classes and no features. The classes are {quoted(ratings.classes)}. "
            "Merge classes, or leave the priors out."
        )
    shares, rows = None, []
    for name, interval in priors.items():
        kind, colon, rater = (part.strip() for part in str(name).partition(":"))
        if (kind, bool(colon)) not in (
            ("prevalence", False),
            ("sensitivity", True),
            ("specificity", True),
        ):
            raise InputError(
                f"A prior is for prevalence, sensitivity:RATER or specificity:RATER, not {name!r}."
            )
        own = 1 - positive if kind == "specificity" else positive
        counts = beta_with_interval(name, interval)[:: -1 if own else 1]
        if kind == "prevalence":
            shares = counts
        elif (code := int(find_ids([rater], ratings.raters)[0])) < 0:
            raise InputError(
                f"The prior {name!r} names none of the raters {quoted(ratings.raters, 30)}."
            )
        else:
            rows.append((code, own, counts))
    return WithPriors(**model.settings(), shares=shares, rows=tuple(rows))


def beta_with_interval(name: str, interval: Any) -> Counts:
    """The shapes of the beta distribution that has this central 90% interval."""
    from scipy.optimize import least_squares
    from scipy.special import betainc

    ends = list(interval) if isinstance(interval, list | tuple | np.ndarray) else []
    if not (
        len(ends) == 2 and all(isinstance(x, Real) for x in ends) and 0 < ends[0] < ends[1] < 1
    ):
        raise InputError(
            f"The prior {name!r} must be a 90% interval of two shares between 0 and 1, such as "
            f"0.8,0.95, not {interval!r}."
        )
    mean, sd = sum(ends) / 2, (ends[1] - ends[0]) / 2 / NORMAL_MARGIN
    start = np.log(mean * (1 - mean) / sd**2 * np.array([mean, 1 - mean]))

    def miss(logs: Floats) -> Floats:
        return np.asarray(betainc(np.exp(logs[0]), np.exp(logs[1]), ends) - np.array(INTERVAL))

    return tuple(np.exp(least_squares(miss, start, bounds=(-30, 80)).x).tolist())
