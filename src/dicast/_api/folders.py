"""The output folders of the commands. Each is checked before the work, and written whole."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from dicast._data.report import AnyReport
from dicast._io.coding.ratings import release_memory
from dicast._io.stored_shards import FOLDER
from dicast._io.tables import Warn
from dicast._io.writers.folder import Content, check_folder, is_ours, nearest_existing, write_folder
from dicast._io.writers.tables import AnyTable, Format, table_files
from dicast._report import page
from dicast._utils.errors import warn

FIT_FILE, _SUMMARY_FILE, _REPORT_FILE = "fit.nc", "summary.json", "report.html"
CLASS_TABLES = ("labels", "raters", "confusions", "items", "latent_features")
STUDY_TABLES = ("rater_pairs", "drift", "rater_tags")
GROUP_TABLES = ("groups", "differences", "rater_groups")
SCORE_TABLES = ("scores", "raters")
RANK_TABLES = ("ranking", "win_chances", "verdicts", "raters")
_OTHER_TABLES = {
    "prediction": ("labels",),
    "abstention": ("accepted", "review"),
    "plan": ("next_ratings", "random_gold", "disputed", "leader_gold"),
    "next": ("next",),
    "comparison": ("comparison",),
    "simulation": ("ratings", "truth", "planted_features"),
}


class Contents(NamedTuple):
    """What a fit gives its folder, besides the summary and the report."""

    tables: Callable[[], Mapping[str, AnyTable | None]]
    store: Callable[[Path], None]  # writes fit.nc
    answers: int  # how many the fit had
    threads: int
    shards: Callable[[Path], None] | None = None  # makes the folder of a sharded fit's files


class ResultFolder(NamedTuple):
    """The folder of a fit."""

    path: Path
    format: Format = "csv"
    report: bool = True

    def checked(self, inputs: Sequence[Path] = (), tables: Sequence[str] = CLASS_TABLES) -> Self:
        """Refuse now, before a long fit, a folder that `write` would refuse."""
        names = [*(f"{name}.{self.format}" for name in tables), FIT_FILE]
        check_folder(self.path, names, _SUMMARY_FILE, inputs)
        return self

    def place_for_shards(self) -> Path:
        """Where the workers are to write, so that their files can be linked into the folder."""
        check_folder(self.path, [FOLDER, "labels.parquet"], _SUMMARY_FILE)
        return nearest_existing(self.path)

    def checkpoint(self) -> Path:
        """Its default place: beside a new folder, which must appear whole, or inside an old one."""
        beside = self.path.parent / f".{self.path.name}.checkpoint"
        return self.path / ".checkpoint" if self.path.is_dir() and not beside.is_dir() else beside

    def write(
        self,
        contents: Contents,
        summary: Mapping[str, Any],
        report: Callable[[], AnyReport],
        warn: Warn,
    ) -> None:
        """Write every file. `report` is called only if the page is wanted."""
        path, wanted = self.path / _REPORT_FILE, self.report
        if wanted and os.path.lexists(path) and not is_ours(path, _SUMMARY_FILE):
            warn(f"Wrote no report, since {str(path)!r} is someone else's. Move it to get one.")
            wanted = False
        release_memory(contents.answers)
        tables = contents.tables()  # first, since the report needs some of the same statistics
        release_memory(contents.answers)

        def render() -> str:
            return page.render(report())

        with ThreadPoolExecutor(1) as background:
            html: Callable[[], str] | None = render if wanted else None
            if wanted and contents.threads > 1:
                html = background.submit(render).result
            stale = dict.fromkeys(
                (*CLASS_TABLES, *STUDY_TABLES, *GROUP_TABLES, *SCORE_TABLES, *RANK_TABLES)
            )
            files: dict[str, Content | None] = {
                **table_files(stale | {**tables}, self.format, warn),
                FIT_FILE: contents.store,
                FOLDER: contents.shards,
                _REPORT_FILE: html and partial(_write_page, html),
            }
            write_folder(self.path, files, _SUMMARY_FILE, summary)


def _write_page(html: Callable[[], str], path: Path) -> None:
    path.write_bytes(html().encode(errors="replace"))


class TableFolder(NamedTuple):
    """The folder of another command: its tables, and a JSON file that is named after its `kind`."""

    path: Path
    kind: str
    format: Format = "csv"

    def checked(self, inputs: Sequence[Path] = ()) -> Self:
        names = [f"{name}.{self.format}" for name in _OTHER_TABLES[self.kind]]
        check_folder(self.path, names, f"{self.kind}.json", inputs)
        return self

    def write(self, frames: Iterable[pl.DataFrame | None], about: Mapping[str, Any]) -> list[Path]:
        """Write the tables, and return their paths."""
        named = dict(zip(_OTHER_TABLES[self.kind], frames, strict=True))
        files = table_files(named, self.format, warn)
        write_folder(self.path, files, f"{self.kind}.json", about)
        return [self.path / name for name, content in files.items() if content is not None]
