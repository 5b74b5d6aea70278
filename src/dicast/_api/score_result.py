"""`ScoreResult`, a finished fit of scores."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from dicast._analysis.intraclass import intraclass_correlations
from dicast._analysis.score_findings import disputed_items, rater_problems, rater_rows
from dicast._api.base_result import GroupedResult
from dicast._api.claims import Check, Claim, Selection
from dicast._api.folders import Contents
from dicast._api.groups import OPINION, Groups
from dicast._api.tables import Frame, estimate_columns, names_column, raters_by_name
from dicast._data.findings import Interval
from dicast._data.report import ScoreReport
from dicast._engine.run import Run
from dicast._io.stored_scores import StoredScores
from dicast._utils.errors import counted, require_whole


class ScoreResult(GroupedResult):
    """What `dicast.score` returns. docs/scores.md describes every column.

    Example:
        >>> import dicast
        >>> dicast.score([[7, 8, 9], [2, 3, 4]], progress=False)
        <dicast.ScoreResult: 2 items, 3 raters>
    """

    def __init__(self, fit: StoredScores, *, pandas: bool = False) -> None:
        self._fit, self._pandas = fit, pandas

    @cached_property
    def scores(self) -> Frame:
        """A row for each item: its score, with a 90% interval.

        Example:
            >>> import dicast
            >>> dicast.score([[7, 8, 9], [2, 3, 4]], progress=False).scores.columns
            ['item', 'score', 'score_low', 'score_high']
        """
        return self._frame(self._scores_table())

    @cached_property
    def raters(self) -> Frame:
        """A row for each rater: their offset, slope, noise and correlation, with intervals.

        Example:
            >>> import dicast
            >>> dicast.score([[7, 8, 9], [2, 3, 4]], progress=False).raters.columns[:5]
            ['rater', 'ratings', 'offset', 'offset_low', 'offset_high']
        """
        return self._frame(self._raters_table())

    def check(
        self,
        *,
        where: Selection | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        better_than: Selection | None = None,
    ) -> Check:
        """Say whether the 90% interval of a mean score bears out one claim, as `Result.check` does.

        Example:
            >>> import dicast
            >>> result = dicast.score([[7, 8, 9], [6, 7, 8]] * 20, progress=False)
            >>> bool(result.check(at_least=3)), bool(result.check(at_least=8))
            (True, False)
        """
        claim, (scores, posterior, _) = Claim(where, at_least, at_most, better_than), self._fit
        claim.validate()
        figure, whose = claim.of_groups(self._groups, 0, tuple(posterior.estimates.mean.tolist()))
        return claim.judge(f"the mean score{whose}", figure, gold=len(scores.random_gold) > 0)

    def next(self, count: int = 100, *, seed: int = 0) -> Frame:
        """Items to find gold for: those that would best separate the leaders, or else random ones.

        Args:
            count: How many items to suggest.
            seed: The same seed gives the same items.

        Returns:
            A frame of items with a label to fill in, for `gold`.

        Example:
            >>> import dicast
            >>> dicast.score([[7, 8, 9], [2, 3, 4]], progress=False).next(1).shape
            (1, 2)
        """
        require_whole("count", count, 0)
        scores = self._fit.scores
        if self._groups is not None and len(self._groups.board.order) > 1:
            return self._frame(self._groups.gold_for_leaders(np.isnan(scores.gold), count, seed))
        chosen = Run(seed).stream(1).permutation(np.flatnonzero(np.isnan(scores.gold)))[:count]
        table = pl.DataFrame({"item": names_column(scores.items).gather(chosen)})
        return self._frame(table.with_columns(label=pl.lit(None, pl.String)))

    def __repr__(self) -> str:
        items, raters = len(self._fit.scores.items), len(self._fit.scores.raters)
        return f"<dicast.ScoreResult: {counted(items, 'item')}, {counted(raters, 'rater')}>"

    def _scores_table(self) -> pl.DataFrame:
        scores, posterior, _ = self._fit
        columns = estimate_columns("score", posterior.estimates.score)
        return pl.DataFrame({"item": names_column(scores.items), **columns})[scores.appearance]

    def _raters_table(self) -> pl.DataFrame:
        scores, found = self._fit.scores, self._fit.posterior.estimates
        columns: dict[str, Any] = {
            "rater": names_column(scores.raters),
            "ratings": scores.per_rater,
        }
        for name in ("offset", "slope", "noise", "correlation"):
            columns |= estimate_columns(name, getattr(found, name))
        problems = pl.Series(rater_problems(scores, found), dtype=pl.String)
        table = pl.DataFrame(columns | {"outliers": found.outliers, "flag": problems})
        return table.fill_nan(None)[raters_by_name(scores)]

    def _contents(self) -> Contents:
        return Contents(self._tables, self._fit.write, len(self._fit.scores), 1)

    def _tables(self) -> dict[str, pl.DataFrame | None]:
        by_group = self._groups.tables() if self._groups else {}
        return {"scores": self._scores_table(), "raters": self._raters_table(), **by_group}

    def _summarize(self) -> dict[str, Any]:
        scores, posterior, about = self._fit
        counts = {"ratings": len(scores), "items": len(scores.items), "raters": len(scores.raters)}
        gold, agreement = len(scores.random_gold), intraclass_correlations(scores.by_score)
        correlations = {name: each._asdict() for name, each in (agreement or {}).items()}
        content = about.to_json() | {
            "counts": counts | {"gold": gold, "outliers": int(posterior.estimates.outliers.sum())},
            "basis": "gold" if gold else OPINION,
            "mean_score": Interval(*posterior.estimates.mean.tolist())._asdict(),
            "intraclass_correlation": correlations or None,
        }
        return content | ({"groups": self._groups.summary()} if self._groups else {})

    def _report(self) -> ScoreReport:
        scores, found = self._fit.scores, self._fit.posterior.estimates
        raters = [] if np.isnan(found.slope).any() else rater_rows(scores, found)
        standings = self._groups.standings() if self._groups else None
        return ScoreReport(self._summary, standings, raters, disputed_items(scores, found))

    def _find_groups(self) -> Groups | None:
        scores, posterior, _ = self._fit
        found = posterior.groups, posterior.rater_groups
        return Groups.of(scores, found, scores.random_gold, None, 0)
