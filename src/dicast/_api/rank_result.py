"""`RankResult`, a finished fit of comparisons."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from dicast._analysis.ranking import Ranking, flip_rates, rater_flags
from dicast._api.base_result import BaseResult
from dicast._api.claims import Check, Claim, Selection, selection
from dicast._api.folders import RANK_TABLES, Contents
from dicast._api.groups import OPINION
from dicast._api.tables import (
    Frame,
    convergence_summary,
    estimate_columns,
    names_column,
    raters_by_name,
)
from dicast._data.findings import Interval
from dicast._data.report import EstimateRow, RankReport
from dicast._io import matching
from dicast._io.stored_comparisons import StoredComparisons
from dicast._utils.errors import InputError, counted, quoted, require_whole

_ELO_MEAN, _ELO_UNIT = 1000, 400 / math.log(10)
_SHOWN_RATERS, _SHOWN_CHANCES, _SHOWN_PAIRS = 200, 10, 5


class RankResult(BaseResult):
    """What `dicast.rank` returns. docs/ranking.md describes every column.

    Example:
        >>> import dicast
        >>> dicast.rank([{"winner": "a", "loser": "b"}], progress=False)
        <dicast.RankResult: 2 contestants, 1 rater>
    """

    def __init__(self, fit: StoredComparisons, *, pandas: bool = False) -> None:
        self._fit, self._pandas = fit, pandas

    @cached_property
    def ranking(self) -> Frame:
        """A row for each contestant, the best first: score, rank and Elo rating, with intervals.

        Example:
            >>> import dicast
            >>> dicast.rank([{"winner": "a", "loser": "b"}], progress=False).ranking.columns[:5]
            ['contestant', 'score', 'score_low', 'score_high', 'rank']
        """
        return self._frame(self._ranking_table())

    @cached_property
    def win_chances(self) -> Frame:
        """A row for each two contestants: the chances of a win, and of being better.

        Example:
            >>> import dicast
            >>> dicast.rank([{"winner": "a", "loser": "b"}], progress=False).win_chances.shape
            (2, 6)
        """
        return self._frame(self._chances_table())

    @cached_property
    def verdicts(self) -> Frame:
        """A row for each item and pair: who won, and how sure that is.

        Example:
            >>> import dicast
            >>> dicast.rank([{"winner": "a", "loser": "b"}], progress=False).verdicts["winner"][0]
            'a'
        """
        return self._frame(self._verdicts_table())

    @cached_property
    def raters(self) -> Frame:
        """A row for each rater: reliability, position bias, flips and preference for their own.

        Example:
            >>> import dicast
            >>> dicast.rank([{"winner": "a", "loser": "b"}], progress=False).raters.columns[:3]
            ['rater', 'ratings', 'reliability']
        """
        return self._frame(self._raters_table())

    def next(self, count: int = 100) -> Frame:
        """The pairs that are most worth comparing next, the best first.

        Args:
            count: The most pairs to list.

        Returns:
            A frame with the columns `left`, `right` and `gain`.

        Example:
            >>> import dicast
            >>> dicast.rank([{"winner": "a", "loser": "b"}], progress=False).next(1).row(0)[:2]
            ('a', 'b')
        """
        require_whole("count", count, 0)
        left, right, gain = self._ranking.next_pairs(count)
        names = self._names
        return self._frame(pl.DataFrame({"left": names[left], "right": names[right], "gain": gain}))

    def check(
        self,
        *,
        where: Selection | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        better_than: Selection | None = None,
    ) -> Check:
        """Say whether the 90% interval of a contestant's score bears out one claim.

        The arguments are those of `Result.check`. A contestant is named as "contestant=NAME".

        Example:
            >>> import dicast
            >>> result = dicast.rank([{"winner": "a", "loser": "b"}] * 20, progress=False)
            >>> bool(result.check(where="contestant=a", better_than="contestant=b"))
            True
        """
        claim, ranking, data = (
            Claim(where, at_least, at_most, better_than),
            self._ranking,
            self._fit.data,
        )
        claim.validate()
        own = self._contestant(where)
        ends, subject = (
            [part[own] for part in ranking.score],
            f"the score of {quoted(self._names[own])}",
        )
        if better_than is not None:
            rival = self._contestant(better_than)
            if own == rival or data.component[own] != data.component[rival]:
                raise InputError("Name two contestants whom a chain of comparisons connects.")
            ends = list(ranking.gap(own, rival)[0])
            subject += f" less that of {quoted(self._names[rival])}"
        estimate, low, high = (float(end[0]) for end in ends)
        return claim.judge(subject, (estimate, low, high), gold=len(data.random_gold) > 0)

    def __repr__(self) -> str:
        data = self._fit.data
        sizes = counted(len(data.contestants), "contestant"), counted(len(data.raters), "rater")
        return f"<dicast.RankResult: {', '.join(sizes)}>"

    def _contestant(self, given: Selection | None) -> np.ndarray:
        names, contestants = selection(given), self._fit.data.contestants
        code = matching.find_ids(map(str, names.values()), contestants)
        if len(code) != 1 or code[0] < 0:
            raise InputError(
                f"Name one contestant, as --where contestant=NAME, among {quoted(contestants, 30)}."
            )
        return code

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._fit.data, self._fit.posterior.estimates.scores)

    @cached_property
    def _names(self) -> pl.Series:
        return names_column(self._fit.data.contestants)

    def _ranking_table(self) -> pl.DataFrame:
        found, data = self._ranking, self._fit.data
        columns: dict[str, Any] = {
            "contestant": self._names,
            **estimate_columns("score", found.score),
        }
        columns |= estimate_columns("rank", (found.rank, *found.rank_summary[:2]))
        columns |= estimate_columns("elo", (_ELO_MEAN + _ELO_UNIT * part for part in found.score))
        columns |= {"p_best": found.rank_summary[2], "component": data.component + 1}
        columns["comparisons"] = data.per_contestant(data.by_verdict.pair)
        return pl.DataFrame(columns)[found.order]

    def _chances_table(self) -> pl.DataFrame:
        ranking = self._ranking
        first, second = ranking.meetings()
        (gap, low, high), better = ranking.gap(first, second)
        own, rival, place = (
            np.append(first, second),
            np.append(second, first),
            np.argsort(ranking.order),
        )
        wins = (1 + np.tanh(np.hstack([[gap, low, high], [-gap, -high, -low]]) / 2)) / 2
        columns: dict[str, Any] = {"contestant": self._names[own], "opponent": self._names[rival]}
        columns |= estimate_columns("p_win", wins) | {"p_better": np.append(better, 1 - better)}
        return pl.DataFrame(columns)[np.lexsort((place[rival], place[own]))]

    def _verdicts_table(self) -> pl.DataFrame:
        data, chances = self._fit.data, self._fit.posterior.estimates.verdicts
        order = np.argsort(data.pairs.position)
        first, second, item, _, shown = (part[order] for part in data.pairs[:5])
        sides = np.where(shown > 0, [first, second], [second, first])
        chances = np.where(shown[:, None] > 0, chances[order], chances[order][:, [1, 0, 2]])
        best, names = chances.argmax(axis=1), self._names.extend_constant(None, 1)
        columns = {
            "item": names_column(data.items)[item],
            "left": names[sides[0]],
            "right": names[sides[1]],
            "label": pl.Series(["left", "right", "tie"])[best],
            "winner": names[np.choose(best, [*sides, len(names) - 1])],
            "confidence": chances.max(axis=1),
        }
        return pl.DataFrame(
            columns | dict(zip(("p_left", "p_right", "p_tie"), chances.T, strict=True))
        )

    def _raters_table(self) -> pl.DataFrame:
        data, found = self._fit.data, self._fit.posterior.estimates
        both, rate = flip_rates(data)
        columns: dict[str, Any] = {"rater": names_column(data.raters), "ratings": data.per_rater}
        columns |= estimate_columns("reliability", found.reliability)
        columns |= estimate_columns("position_bias", found.position_bias)
        columns |= {"both_orders": both, **estimate_columns("flip_rate", rate)}
        columns |= estimate_columns("own_preference", found.own_preference)
        columns["flag"] = pl.Series(rater_flags(data, found), dtype=pl.String)
        return pl.DataFrame(columns).fill_nan(None)[raters_by_name(data)]

    def _contents(self) -> Contents:
        return Contents(self._tables, self._fit.write, len(self._fit.data), 1)

    def _tables(self) -> dict[str, pl.DataFrame | None]:
        made = self._ranking_table, self._chances_table, self._verdicts_table, self._raters_table
        return {name: table() for name, table in zip(RANK_TABLES, made, strict=True)}

    def _summarize(self) -> dict[str, Any]:
        data, (found, convergence, traces, _), about = self._fit
        counts = {"ratings": len(data), "items": len(data.items), "pairs": len(data.pairs.item)}
        counts |= {"raters": len(data.raters), "contestants": len(data.contestants)}
        counts |= {"components": int(data.component.max()) + 1, "gold": len(data.random_gold)}
        effects = (Interval(*ends)._asdict() for ends in found.controls.T.tolist())
        return about.to_json() | {
            "counts": counts | {"ties": int((data.by_verdict.outcome == 0).sum())},
            "basis": "gold" if counts["gold"] else OPINION,
            "controls": dict(zip(data.controls, effects, strict=True)),
            "convergence": convergence_summary(convergence, traces),
        }

    def _report(self) -> RankReport:
        ranking, board = self._ranking, self._ranking.board()
        table = self._raters_table().sort(
            pl.col("flag").is_null(), -pl.col("ratings"), maintain_order=True
        )
        names = "reliability", "position_bias", "flip_rate", "own_preference"
        shown = table.head(_SHOWN_RATERS).sort("reliability", descending=True, maintain_order=True)
        raters = [
            EstimateRow(
                row["rater"],
                row["ratings"],
                [[row[x], row[f"{x}_low"], row[f"{x}_high"]] for x in names],
                row["flag"] or "",
            )
            for row in shown.iter_rows(named=True)
        ]
        top = ranking.score.mean[ranking.order[: min(_SHOWN_CHANCES, board.total)]]
        chances = (1 + np.tanh(np.subtract.outer(top, top) / 2)) / 2
        left, right, _ = ranking.next_pairs(_SHOWN_PAIRS)
        pairs = list(zip(self._names[left], self._names[right], strict=True))
        return RankReport(
            self._summary, board, chances.tolist(), raters, table["flag"].count(), pairs
        )
