"""The options that several commands share, and their conversion to the API's records."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from cyclopts import Parameter

from dicast._io.options import Layout, Repeats, listed
from dicast._utils.errors import InputError, warn
from dicast.cli.panels import (
    EFFORT,
    KNOWN,
    LAYOUT,
    MAIN,
)

if TYPE_CHECKING:
    from dicast._api.base_result import BaseResult
    from dicast._api.folders import ResultFolder
    from dicast._api.inputs import Inputs
    from dicast._engine.run import Run

Format = Literal["csv", "parquet", "xlsx"]
Where = Annotated[Layout, Parameter(name="*", allow_leading_hyphen=True), LAYOUT]
Input = Annotated[Path, Parameter(allow_leading_hyphen=True)]
OptionalInput = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]
"""These may be `-`, for standard input."""
Columns = Annotated[list[str] | None, Parameter(consume_multiple=True)]
DETECTED = Layout()


@Parameter(name="*")
@KNOWN
@dataclass(frozen=True, kw_only=True)
class Known:
    """What a fit is given beside the ratings.

    Args:
        gold: A file with the true labels of a random sample of items, as item and label.
        selected_gold: The same for items that were picked, such as control tasks or disputes.
        features: A table of numbers by item, or a .npy array, so that similar items share evidence.
        group: A column that divides the items into groups, such as the system that wrote each. It
            is in the ratings or the item table, and may be repeated.
        item_table: A table with a row for each item, and further columns that describe it.
        classes: All the classes in order, unused ones too, as A,B,C.
        ordinal: The classes are grades, in numeric order or that of --classes.
        family: Raters who count as one, as A,B,C or a pattern such as 'gpt*'. May be repeated.
        repeats: Which of a rater's repeated ratings of an item count. The default is dedupe, each
            different answer once, with a warning.
    """

    gold: Annotated[OptionalInput, MAIN] = None
    selected_gold: OptionalInput = None
    features: Annotated[OptionalInput, MAIN] = None
    group: Annotated[Columns, MAIN] = None
    item_table: OptionalInput = None
    classes: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    ordinal: bool = False
    family: list[str] | None = None
    repeats: Repeats | None = None

    def files(self) -> list[Path]:
        given = self.gold, self.selected_gold, self.features, self.item_table
        return [path for path in given if path]

    def to_inputs(self, ratings: tuple[Path, ...], layout: Layout) -> "Inputs":
        from dicast._api.inputs import Inputs

        given = asdict(self)
        given["classes"] = None if self.classes is None else listed(self.classes)
        families = given.pop("family")
        return Inputs(
            ratings or None, layout, families=families and list(map(listed, families)), **given
        )


@Parameter(name="*")
@EFFORT
@dataclass(frozen=True, kw_only=True)
class Effort:
    """How a fit is run.

    Args:
        seed: The same seed gives the same result.
        chains: The number of chains, or of restarts.
        sweeps: The length of each chain, warm-up included, or the most iterations.
        threads: The most threads to use. The default is one for each core.
        scheduler: A Dask cluster to work on: its scheduler's address, or local to start one here.
    """

    seed: int = 0
    chains: int | None = None
    sweeps: int | None = None
    threads: int | None = None
    scheduler: str | None = None

    def to_run(self, *, progress: bool) -> "Run":
        from dicast._engine.run import Run

        return Run(self.seed, self.chains, self.sweeps, threads=self.threads, progress=progress)


NOTHING_KNOWN, USUAL_EFFORT = Known(), Effort()


class Output(NamedTuple):
    """Where a fit goes: to a folder, or else its main table to standard output."""

    folder: "ResultFolder | None"

    @classmethod
    def of(
        cls,
        out: Path | None,
        format: Format,
        inputs: Sequence[Path],
        tables: Sequence[str],
        *,
        report: bool,
    ) -> "Output":
        from dicast._api.folders import ResultFolder

        if out is None and format != "csv":
            raise InputError(
                f"--format {format} writes files, so it needs a folder. Add --out DIR."
            )
        return cls(ResultFolder(out, format, report).checked(inputs, tables) if out else None)

    def write(self, result: "BaseResult", table: Callable[[], Any]) -> None:
        if self.folder:
            result._write(self.folder, warn)
        else:
            print_table(table())

    def say(self, lines: Iterable[str]) -> None:
        """Print a summary where it is not in the table's way."""
        print("\n".join(lines), file=sys.stdout if self.folder else sys.stderr)
        if self.folder:
            page = "; start with report.html" * self.folder.report
            print(f"Results are in {self.folder.path}{page}")


def print_table(table: Any) -> None:
    from dicast._io.writers.tables import to_csv

    sys.stdout.buffer.write(to_csv(table).encode())
    sys.stdout.flush()


def check_inputs(
    ratings: tuple[Path, ...], others: list[Path], *, needed: bool = True
) -> list[Path]:
    """All the paths that a command reads."""
    if needed and not ratings:
        raise InputError("Name the RATINGS: files, a folder, or - for standard input.")
    paths = [*ratings, *others]
    for path in paths:
        if re.match("-.", str(path)) and not path.exists():
            raise InputError(f"There is no option or file {str(path)!r}. See dicast --help.")
    if paths.count(Path("-")) > 1:
        raise InputError("Standard input can stand for only one file. Name the others by path.")
    return paths


def parse_priors(assignments: Iterable[str]) -> dict[str, tuple[float, float]]:
    priors = {}
    for assignment in assignments:
        name, _, ends = assignment.rpartition("=")
        try:
            low, high = map(float, ends.split(","))
        except ValueError:
            raise InputError(f"--prior takes NAME=LOW,HIGH, not {assignment!r}.") from None
        priors[name] = low, high
    return priors


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Settings from NAME=VALUE, where a value that reads as JSON is taken as such."""
    settings = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
        for convert in (lambda text: json.loads(text.lower()), float, str):
            try:
                settings[name.replace("-", "_")] = convert(value)
                break
            except ValueError:
                continue
    return settings
