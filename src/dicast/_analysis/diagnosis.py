"""Raters as diagnostic tests for one class: sensitivity, specificity and predictive values."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._analysis.grades import ON_ACCURACY
from dicast._data.posterior import NORMAL_MARGIN, Estimate, Posterior
from dicast._utils.arrays import Floats, Integers
from dicast._utils.percent import percent

_DRAWS, _ENTRIES = (40, 400), 2**23  # the fewest and the most, and raters x classes x draws between
_BEHIND, _NEAR_CHANCE = 0.1, 0.2  # a gap to the median rater, and a Youden index


class Diagnosis(NamedTuple):
    """Each is draw x rater, but for the prevalence, which has one column."""

    sensitivity: Floats
    specificity: Floats
    ppv: Floats
    npv: Floats
    prevalence: Floats

    @classmethod
    def of(cls, says: Floats, shares: Floats, positive: int) -> "Diagnosis":
        """`says` is draw x rater x true class: the chance of answering the `positive` class."""
        shares = shares.astype(np.float64).clip(1e-9)
        prevalence, sensitivity = shares[:, positive, None], says[..., positive].astype(np.float64)
        others = np.delete(shares, positive, axis=1)
        alarms = np.einsum("drt,dt->dr", np.delete(says, positive, axis=2), others)
        healthy = others.sum(axis=1, keepdims=True).clip(1e-9)
        found, cleared = prevalence * sensitivity, (healthy - alarms).clip(0)
        ppv, npv = (
            (right + 1e-12) / (right + wrong + 2e-12)
            for right, wrong in ((found, alarms), (cleared, prevalence - found))
        )
        return cls(sensitivity, cleared / healthy, ppv, npv, prevalence)

    def estimates(self) -> dict[str, Estimate]:
        return {name: Estimate.of_medians(draws) for name, draws in self._asdict().items()}

    def problems(self, by_accuracy: Mapping[int, str], judged: Integers) -> dict[int, str]:
        """The problems of the `judged` raters, in place of those that accuracy suggests.

        One who trades specificity for sensitivity, or the reverse, is no problem for that alone.
        """
        found = {at: why for at, why in by_accuracy.items() if not why.startswith(ON_ACCURACY)}
        if not len(judged):
            return found

        def from_median(draws: Floats) -> Estimate:
            return Estimate.of_medians(draws - np.median(draws, axis=1, keepdims=True))

        both = self.sensitivity[:, judged], self.specificity[:, judged]
        youden, worse = Estimate.of_medians(np.add(*both) - 1), from_median(np.add(*both)).mean < 0
        own: dict[int, list[str]] = {}
        for name, draws in zip(("sensitivity", "specificity"), both, strict=True):
            estimate, _, high = Estimate.of_medians(draws)
            for at in np.flatnonzero((high < 0.5) | (worse & (from_median(draws).high < -_BEHIND))):
                own.setdefault(int(judged[at]), []).append(
                    f"a low {name} of {percent(estimate[at])}"
                )
        new = {rater: f"has {' and '.join(faults)}" for rater, faults in own.items()}
        guessing = judged[worse & (youden.high < _NEAR_CHANCE)].tolist()
        return new | dict.fromkeys(guessing, "is little better than guessing") | found


def drawn(posterior: Posterior, positive: int) -> Diagnosis | None:
    """From the fit's own draws of the confusion matrices, if it has kept any."""
    if "confusion" not in posterior.draws:
        return None
    says, shares = (np.concatenate(posterior.draws[x].values) for x in ("confusion", "share"))
    return Diagnosis.of(says[..., positive], shares, positive)


def approximated(
    entries: tuple[Integers, Integers, Integers, Estimate], shares: Estimate, positive: int
) -> Diagnosis:
    """From independent draws that match the intervals of the confusions' `entries` and the shares."""
    (rater, true, answer, estimate), rng = entries, np.random.default_rng(0)
    shape, listed = (int(rater.max()) + 1, len(shares.mean)), answer == positive
    count = int(np.clip(_ENTRIES // (shape[0] * shape[1]), *_DRAWS))
    says = np.zeros((count, *shape))
    says[:, rater[listed], true[listed]] = _like(
        Estimate._make(x[listed] for x in estimate), count, rng
    )
    mixture, others = _like(shares, count, rng), np.arange(shape[1]) != positive
    rest = mixture[:, others].sum(axis=1, keepdims=True).clip(1e-12)
    mixture[:, others] *= (1 - mixture[:, [positive]]) / rest
    return Diagnosis.of(says, mixture, positive)


def _like(estimate: Estimate, count: int, rng: Generator) -> Floats:
    """Draws that are normal on each side of the estimate, on the logit scale."""
    shares = np.clip(estimate, 1e-9, 1 - 1e-9)
    middle, low, high = np.log(shares / (1 - shares))
    noise = rng.standard_normal((count, len(middle))) / NORMAL_MARGIN
    logits = middle + noise * np.where(noise > 0, high - middle, middle - low)
    return np.asarray((1 + np.tanh(logits / 2)) / 2)
