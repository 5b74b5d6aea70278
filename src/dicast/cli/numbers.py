"""The command `score`, for answers that are numbers."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import dicast
from dicast._io.options import Repeats, listed
from dicast._utils.errors import counted, quoted
from dicast._utils.percent import number
from dicast.cli import options
from dicast.cli.boards import describe_standings, wrap
from dicast.cli.options import Columns, Format, Input, OptionalInput, Where
from dicast.cli.panels import (
    EFFORT,
    KNOWN,
    MAIN,
    OUTPUT,
)

if TYPE_CHECKING:
    from dicast._data.report import ScoreReport


def score(
    *ratings: Input,
    out: Annotated[Path | None, MAIN] = None,
    gold: Annotated[OptionalInput, MAIN] = None,
    group: Annotated[Columns, MAIN] = None,
    item_table: Annotated[OptionalInput, MAIN] = None,
    family: Annotated[list[str] | None, KNOWN] = None,
    repeats: Annotated[Repeats | None, KNOWN] = None,
    seed: Annotated[int, EFFORT] = 0,
    format: Annotated[Format, OUTPUT] = "csv",
    no_report: Annotated[bool, OUTPUT] = False,
    quiet: Annotated[bool, OUTPUT] = False,
    layout: Where = options.DETECTED,
) -> None:
    """Infer each item's score from answers that are numbers, and each rater's offset and noise.

    Args:
        ratings: Long or wide tables of numbers, or evaluation logs, in any form that fit reads.
        out: A folder for the results. Without it, the table of scores is printed.
        gold: A file with the true scores of a random sample of items, as item and score.
        group: A column that divides the items into groups, such as the system that wrote each. It
            is in the ratings or the item table, and may be repeated.
        item_table: A table with a row for each item, and further columns that describe it.
        family: Raters who count as one, as A,B,C or a pattern such as 'gpt*'. May be repeated.
        repeats: Which of a rater's repeated scores of an item count, as for fit.
        seed: The same seed gives the same result.
        format: The format of the tables in the folder.
        no_report: Write no report.html.
        quiet: Show no progress and no summary. Warnings still appear.
    """
    from dicast._api.folders import SCORE_TABLES

    paths = options.check_inputs(ratings, [path for path in (gold, item_table) if path])
    output = options.Output.of(out, format, paths, SCORE_TABLES, report=not no_report)
    result = dicast.score(
        ratings,
        gold=gold,
        group=group,
        item_table=item_table,
        families=family and list(map(listed, family)),
        repeats=repeats,
        seed=seed,
        progress=not quiet,
        **asdict(layout),
    )
    output.write(result, lambda: result.scores)
    if not quiet:
        output.say(_describe(result._report()))


def _describe(report: "ScoreReport") -> list[str]:
    def interval(found: dict[str, float]) -> str:
        return "{} ({} to {})".format(*map(number, found.values()))

    summary, counts = report.summary, report.summary["counts"]
    basis = f"corrected by {counted(counts['gold'], 'gold item')}"
    basis = basis if counts["gold"] else f"which without gold is {summary['basis']}"
    lines = [f"Mean score: {interval(summary['mean_score'])}, {basis}."]
    if agreement := summary["intraclass_correlation"]:
        lines.append(
            f"Intraclass correlation: {interval(agreement['single'])} for one score, and "
            f"{interval(agreement['mean'])} for an item's mean."
        )
    problems = [f"{quoted([row.name])} {row.note}." for row in report.raters if row.note]
    if report.raters:
        lines.append(f"Problem raters: {len(problems) or 'none'}. {' '.join(problems[:3])}")
    if counts["outliers"]:
        lines.append(f"Set aside {counted(counts['outliers'], 'outlier')}.")
    sizes = (counted(counts[f"{noun}s"], noun) for noun in ("rating", "item", "rater"))
    standings = describe_standings(report.standings) if report.standings else []
    return ["{} of {} by {}.".format(*sizes), "", *standings, *map(wrap, lines)]
