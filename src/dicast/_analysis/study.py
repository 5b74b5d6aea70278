"""What a study of raters asks of a fit: diagnostic figures, agreement, drift and tags."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dicast._analysis import diagnosis
from dicast._analysis.coefficients import PairKappas, cohen_kappas
from dicast._analysis.drift import Drift, find_drift
from dicast._analysis.tags import TagFigures, tag_figures
from dicast._data import report
from dicast._data.posterior import Estimate, Posterior
from dicast._data.ratings import BaseRatings, Ratings
from dicast._utils.arrays import Integers
from dicast._utils.errors import quoted
from dicast.models._base.rater_statistics import class_shares

_DRIFT_ROWS = 12
Entries = tuple[Integers, Integers, Integers, Estimate]


class Study:
    """Each part is None where the fit lacks what it needs. A sharded fit has only `diagnosis`."""

    def __init__(
        self,
        ratings: BaseRatings,
        posterior: Posterior,
        positive: int | None,
        confusions: Callable[[], Entries],
    ) -> None:
        self._whole = ratings if isinstance(ratings, Ratings) else None
        self.ratings, self.posterior, self.positive = ratings, posterior, positive
        self._confusions = confusions

    def diagnose(self, positive: int) -> diagnosis.Diagnosis:
        if (own := diagnosis.drawn(self.posterior, positive)) is not None:
            return own
        shares = self.posterior.class_shares
        shares = shares or class_shares(self.posterior.labels, len(self.ratings.classes))
        return diagnosis.approximated(self._confusions(), shares, positive)

    @cached_property
    def diagnosis(self) -> diagnosis.Diagnosis | None:
        return None if self.positive is None else self.diagnose(self.positive)

    @cached_property
    def kappas(self) -> PairKappas | None:
        return None if self._whole is None else cohen_kappas(self._whole)

    @cached_property
    def drift(self) -> Drift | None:
        return None if self._whole is None else find_drift(self._whole, self.posterior.labels)

    @cached_property
    def tags(self) -> TagFigures | None:
        return None if self._whole is None else tag_figures(self._whole, self.posterior.labels)

    def problems(self, by_accuracy: dict[int, str], judged: Integers) -> dict[int, str]:
        """The problems that accuracy suggests, as the study sees them, and those that it adds."""
        found = self.diagnosis.problems(by_accuracy, judged) if self.diagnosis else by_accuracy
        added: dict[int, list[str]] = {}
        if (drift := self.drift) is not None:
            for change in drift.changes:
                if change.inside < change.outside:
                    added[change.rater] = [drift.describe(change)]
        if (tags := self.tags) is not None:
            for rater in np.unique(tags.rater[tags.guesses]).tolist():
                named = (
                    tags.tag[at] for at in np.flatnonzero(tags.guesses & (tags.rater == rater))
                )
                added.setdefault(rater, []).append(
                    f"is little better than guessing on {quoted(named)}"
                )
        both = {at: [found[at], *own] if at in found else own for at, own in added.items()}
        return found | {rater: " and ".join(reasons) for rater, reasons in both.items()}

    def diagnosis_rows(
        self, positive: int, raters: Integers, problems: dict[int, str]
    ) -> report.Diagnosis:
        found = (self.diagnosis if positive == self.positive else None) or self.diagnose(positive)
        parts, ratings = np.array(list(found.estimates().values())[:4]), self.ratings
        rows = [
            report.EstimateRow(
                ratings.raters[at],
                ratings.per_rater[at],
                parts[:, :, at].tolist(),
                problems.get(at, ""),
            )
            for at in raters.tolist()
        ]
        return report.Diagnosis(ratings.classes[positive], rows)

    def drift_rows(self) -> report.DriftRows | None:
        if (drift := self.drift) is None:
            return None
        largest = sorted(drift.changes, key=lambda change: -abs(change.inside - change.outside))
        accuracy = np.where(drift.ratings > 0, drift.right / drift.ratings.clip(1), np.nan)
        rows = [
            (
                self.ratings.raters[x.rater],
                drift.describe(x),
                accuracy[np.searchsorted(drift.raters, x.rater)],
            )
            for x in largest[:_DRIFT_ROWS]
        ]
        overall = drift.right.sum(axis=0) / drift.ratings.sum(axis=0)
        return report.DriftRows(list(map(str, drift.periods)), overall, rows, len(largest))
