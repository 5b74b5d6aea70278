"""The command `rank`, for comparisons of two contestants."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import dicast
from dicast._utils.errors import counted, quoted
from dicast._utils.percent import number
from dicast.cli import options
from dicast.cli.boards import describe_board, wrap
from dicast.cli.options import Format, Input, OptionalInput
from dicast.cli.panels import (
    EFFORT,
    LAYOUT,
    MAIN,
    OUTPUT,
)

if TYPE_CHECKING:
    from dicast._data.report import RankReport

_Name = Annotated[str | None, Parameter(allow_leading_hyphen=True), LAYOUT]
_Count = Annotated[int | None, EFFORT]
_PROBLEMS_NAMED = 5


def rank(
    *pairs: Input,
    out: Annotated[Path | None, MAIN] = None,
    gold: Annotated[OptionalInput, MAIN] = None,
    control: Annotated[list[str] | None, MAIN] = None,
    item: Annotated[_Name, MAIN] = None,
    format: Annotated[Format, OUTPUT] = "csv",
    no_report: Annotated[bool, OUTPUT] = False,
    quiet: Annotated[bool, OUTPUT] = False,
    left: _Name = None,
    right: _Name = None,
    label: _Name = None,
    rater: _Name = None,
    question: _Name = None,
    sheet: _Name = None,
    missing: _Name = None,
    header: _Name = None,
    gold_label: _Name = None,
    encoding: _Name = None,
    seed: Annotated[int, EFFORT] = 0,
    chains: _Count = None,
    sweeps: _Count = None,
    threads: _Count = None,
) -> None:
    """Rank contestants from verdicts on pairs, with each rater's reliability and position bias.

    Args:
        pairs: Tables with left, right and label, with model_a, model_b and winner, with winner and
            loser, or with rankings of several.
        out: A folder for the results. Without it, the ranking is printed.
        gold: A file of people's verdicts on a random sample of the items, as item and winner.
        control: A number whose effect is left out of the scores: length for the columns length_left
            and length_right, or two columns as A,B. May be repeated.
        format: The format of the tables in the folder.
        no_report: Write no report.html.
        quiet: Show no progress and no summary. Warnings still appear.
        left: The column of the contestant who was shown first.
        right: The column of the other.
        label: The column of verdicts.
        item: The column of items, or several as A,B. Without one, each row is an item.
        rater: The column of raters.
        question: Which of an Argilla export's questions to read.
        sheet: The worksheet to read.
        missing: Verdicts that mean no verdict, as A,B.
        header: Names for the columns of a file that has none, as A,B,C.
        gold_label: The column of verdicts in the gold file.
        encoding: The encoding of all text files, as for fit.
        seed: The same seed gives the same result.
        chains: The number of chains.
        sweeps: The length of each chain, warm-up included.
        threads: The most threads to use. The default is one for each core.
    """
    from dicast._api.folders import RANK_TABLES

    paths = options.check_inputs(pairs, [gold] if gold else [])
    output = options.Output.of(out, format, paths, RANK_TABLES, report=not no_report)
    result = dicast.rank(
        pairs,
        gold=gold,
        control=control,
        left=left,
        right=right,
        seed=seed,
        chains=chains,
        sweeps=sweeps,
        threads=threads,
        progress=not quiet,
        label=label,
        item=item,
        rater=rater,
        question=question,
        sheet=sheet,
        missing=missing,
        header=header,
        gold_label=gold_label,
        encoding=encoding,
    )
    output.write(result, lambda: result.ranking)
    if not quiet:
        output.say(_describe(result._report()))


def _describe(report: "RankReport") -> list[str]:
    summary, counts = report.summary, report.summary["counts"]
    basis = f"The scores are corrected by {counted(counts['gold'], 'gold verdict')}."
    lines = [basis if counts["gold"] else f"Without gold, the scores are {summary['basis']}."]
    if counts["components"] > 1:
        lines.append(f"This is the largest of {counts['components']:,} unconnected sets.")
    lines += [
        "Left out of the scores: {}, of which one unit adds {} ({} to {}).".format(
            quoted([name]), *map(number, effect.values())
        )
        for name, effect in summary["controls"].items()
    ]
    problems = [f"{quoted([row.name])} {row.note}." for row in report.raters if row.note]
    lines.append(
        f"Problem raters: {report.problems or 'none'}. {' '.join(problems[:_PROBLEMS_NAMED])}"
    )
    sizes = (counted(counts[f"{noun}s"], noun) for noun in ("contestant", "item", "rater"))
    first = "{} on {}, {} and {}.".format(counted(counts["ratings"], "verdict"), *sizes)
    return [first, "", *describe_board(report.board, "contestant"), "", *map(wrap, lines)]
