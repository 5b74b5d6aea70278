"""A fit's groups as tables and in words, and the check of a claim about them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._analysis.leaderboard import Leaderboard
from dicast._api.folders import GROUP_TABLES
from dicast._api.tables import estimate_columns, names_column
from dicast._data.answers import Answers
from dicast._data.columns import Name
from dicast._data.groups import GroupEstimates, Grouping, RaterGroups
from dicast._data.posterior import MANY_CLASSES
from dicast._data.report import Favour, Standings
from dicast._engine.run import Run
from dicast._io import columns, matching
from dicast._utils import limits
from dicast._utils.arrays import Flags, Integers
from dicast._utils.errors import InputError, counted, quoted, require_whole

OPINION = "the raters' opinion"
_MOST_FAVOURS, _LEADER_GOLD = 20, 30
_STREAM = 101  # a key apart from those of a fit's streams and a plan's
_RESERVED = "class items gold estimate estimate_low estimate_high rank_low rank_high p_best rater"
_RESERVED += " ratings accuracy accuracy_low accuracy_high error error_low error_high lean lean_low"
_RESERVED += " lean_high favours item label"


def check_groups(answers: Answers, measures: int, gold: Integers) -> list[str]:
    """Refuse groups past the limits. Returns a warning if the random `gold` misses some."""
    if (grouping := Grouping.of(answers)) is None:
        return []
    count = len(grouping.level)
    if measures > MANY_CLASSES or count * measures > limits.GROUP_MEASURES:
        raise InputError(
            f"{quoted(grouping.columns)} makes {counted(count, 'group')}, each with "
            f"{counted(measures, 'class') if measures > 1 else 'a score'}. The limits are "
            f"{limits.GROUP_MEASURES:,} groups x classes and {MANY_CLASSES} classes. Check that it "
            "is the right column, or merge groups or classes."
        )
    lacking = np.setdiff1d(np.arange(count), grouping.group[gold])
    if not len(gold) or not len(lacking):
        return []
    return [
        f"{len(lacking):,} of {counted(count, 'group')} {'has' if len(lacking) == 1 else 'have'} "
        f"no gold: {quoted(map(grouping.name, lacking))}. The raters' bias there is taken to be "
        "like that on the others, and the interval is wider. Add random gold from each group."
    ]


class Groups(NamedTuple):
    """A fit's groups. For scores `classes` is None."""

    answers: Answers
    board: Leaderboard
    raters: RaterGroups | None
    classes: Sequence[Name] | None
    lead: int | None  # the measure of which more is better, if that is known

    @classmethod
    def of(
        cls,
        answers: Answers,
        found: tuple[GroupEstimates | None, RaterGroups | None],
        gold: Integers,
        classes: Sequence[Name] | None,
        lead: int | None,
    ) -> "Groups | None":
        grouping, (estimates, raters) = Grouping.of(answers), found
        if grouping is None or estimates is None:
            return None
        return cls(answers, Leaderboard(grouping, estimates, gold), raters, classes, lead)

    def tables(self) -> dict[str, pl.DataFrame | None]:
        frames = self.table(), self.differences(), self.by_rater()
        return dict(zip(GROUP_TABLES, frames, strict=True))

    def _names(self, groups: np.ndarray, prefix: str = "") -> dict[str, pl.Series]:
        """A group's column keeps its name, unless that is one of ours or like a formula."""
        grouping, columns = self.board.grouping, {}
        for name, levels, code in zip(*grouping[:2], grouping.level.T, strict=True):
            plain = name not in _RESERVED.split() and name[0].isalnum()
            values = pl.Series(levels, dtype=pl.String).gather(code[groups])
            columns[prefix + (name if plain else f"group_{name}")] = values
        return columns

    def _class(self, measure: Integers) -> dict[str, pl.Series]:
        return {} if self.classes is None else {"class": names_column(self.classes).gather(measure)}

    def table(self) -> pl.DataFrame:
        board = self.board
        group = board.order.T.ravel()
        at = group, np.repeat(np.arange(board.order.shape[1]), len(board.order))
        columns: dict[str, Any] = {"items": board.grouping.sizes[group], "gold": board.gold[group]}
        columns |= estimate_columns("estimate", [part[at] for part in board.estimate])
        columns |= {"rank_low": board.rank_interval[0][at], "rank_high": board.rank_interval[1][at]}
        columns["p_best"] = board.p_best[at]
        return pl.DataFrame({**self._names(group), **self._class(at[1]), **columns})

    def differences(self) -> pl.DataFrame:
        first, second, measure, gap, chance = self.board.differences()
        names = self._names(first) | self._names(second, "versus_") | self._class(measure)
        return pl.DataFrame({**names, **estimate_columns("difference", gap), "p_greater": chance})

    def by_rater(self) -> pl.DataFrame | None:
        if (pairs := self.raters) is None:
            return None
        columns: dict[str, Any] = {"rater": names_column(self.answers.raters).gather(pairs.rater)}
        columns |= self._names(pairs.group) | {"ratings": pairs.ratings}
        columns |= estimate_columns(
            "error" if self.classes is None else "accuracy", pairs.accuracy.T
        )
        columns |= self._class(pairs.measure) | estimate_columns("lean", pairs.lean.T)
        return pl.DataFrame({**columns, "favours": pairs.favours}).fill_nan(None)

    def standings(self) -> Standings:
        grouping, measures = self.board.grouping, [None] if self.classes is None else self.classes
        favours = []
        if (pairs := self.raters) is not None:
            flagged = np.flatnonzero(pairs.favours)
            favours = [
                Favour(
                    self.answers.raters[pairs.rater[at]],
                    grouping.name(pairs.group[at]),
                    measures[pairs.measure[at]],
                    *pairs.lean[at].tolist(),
                )
                for at in flagged[np.argsort(-np.abs(pairs.lean[flagged, 0]))][:_MOST_FAVOURS]
            ]
        boards = self.board.boards(measures, self.lead)
        return Standings(grouping.columns, boards, favours, self._notes())

    def _notes(self) -> list[str]:
        gold, paired = self.board.gold, self.board.grouping.paired_by
        notes = [f"The figures are corrected by {counted(int(gold.sum()), 'random gold item')}."]
        if not gold.any():
            notes = [
                f"No random gold checks these figures, so they are {OPINION}. A group that fools "
                "the raters looks better than it is."
            ]
        elif lacking := int((gold == 0).sum()):
            notes.append(f"{counted(lacking, 'group')} of {len(gold):,} had none of them.")
        notes.append("The intervals are for each group's mean on items like its own.")
        return notes + [f"Differences are paired by {paired!r}."] * (paired is not None)

    def summary(self) -> dict[str, Any]:
        """The key `groups` of summary.json."""
        grouping, gold = self.board.grouping, int(self.board.gold.sum())
        return {
            "columns": list(grouping.columns),
            "count": len(grouping.level),
            "paired_by": grouping.paired_by,
            "basis": "gold" if gold else OPINION,
            "favours": [each._asdict() for each in self.standings().favours],
        }

    def gold_for_leaders(self, open_items: Flags, count: int | None, seed: int) -> pl.DataFrame:
        """Some of the `open_items`, each with its group and a label to fill in."""
        require_whole("leader_gold", count := _LEADER_GOLD if count is None else count, 0)
        count *= len(self.board.order) > 1
        items = self.board.gold_for_leaders(self.lead, open_items, count, Run(seed).stream(_STREAM))
        table = pl.DataFrame({"item": names_column(self.answers.items).gather(items)})
        names = self._names(self.board.grouping.group[items])
        return table.with_columns(label=pl.lit(None, pl.String), **names)

    def select(self, where: Mapping[str, Name]) -> Flags:
        """The groups that have all these values."""
        grouping = self.board.grouping
        chosen = np.ones(len(grouping.level), bool)
        for name, value in where.items():
            if len(places := columns.find(grouping.columns, name)) != 1:
                raise InputError(
                    f"The fit is not grouped by {name!r}, but by {quoted(grouping.columns)}. Name "
                    f"one of those, or fit again with --group {name}."
                )
            levels = grouping.levels[places[0]]
            if (code := int(matching.find_ids([str(value)], levels)[0])) < 0:
                raise InputError(
                    f"No group has the {name} {quoted([value])}. Choose among {quoted(levels, 30)}."
                )
            chosen &= grouping.level[:, places[0]] == code
        if not chosen.any():
            raise InputError(f"No group has all of {dict(where)}. Leave one of them out.")
        return chosen
