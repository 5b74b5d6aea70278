"""Leaderboards as the commands print them."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from dicast._utils.errors import quoted
from dicast._utils.percent import chance, number, percent, points

if TYPE_CHECKING:
    from dicast._data.report import Board, Standings

_MOST_ROWS, _MOST_FAVOURS = 12, 3
wrap = partial(textwrap.fill, width=100, break_on_hyphens=False)


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]


def describe_board(board: "Board", title: str) -> list[str]:
    measure = "score" if board.measure is None else f"share of {quoted([board.measure])}"
    shown = number if board.measure is None else percent
    table = [[title, measure, "90% interval", "rank", "chance of first"]]
    table += [
        [
            quoted([row.name])[1:-1],
            shown(row.estimate),
            f"{shown(row.low)} to {shown(row.high)}",
            " to ".join(dict.fromkeys(map(str, (row.rank_low, row.rank_high)))),
            chance(row.p_best),
        ]
        for row in board.rows[:_MOST_ROWS]
    ]
    more = board.total - len(table) + 1
    return aligned(table) + [f"and {more:,} more"] * (more > 0)


def describe_standings(standings: "Standings") -> list[str]:
    """The first board, what checks it, and the raters who favour a group."""
    lines = describe_board(standings.boards[0], quoted([" / ".join(standings.columns)])[1:-1])
    lines += ["", wrap(" ".join(standings.notes))]
    for rater, group, measure, lean, *_ in standings.favours[:_MOST_FAVOURS]:
        what = f"{'higher' if lean > 0 else 'lower'} scores", number(lean)
        if measure is not None:
            what = f"more {quoted([measure])}", f"{points(lean)} points"
        words = f"{quoted([rater])} gives {quoted([group])} {what[0]} than the other raters do"
        lines.append(wrap(f"{words} ({what[1]})."))
    return [*lines, ""]
