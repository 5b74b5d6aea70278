"""What the results of `fit`, `score` and `rank` share: the summary, the report and saving."""

import copy
import html
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from dicast._api.folders import Contents, ResultFolder
from dicast._api.groups import Groups
from dicast._api.tables import Frame, as_frame
from dicast._data.report import AnyReport
from dicast._io.netcdf import replace_fit
from dicast._io.storage import check_stored
from dicast._io.tables import Warn
from dicast._io.writers.tables import Format
from dicast._report.page import render
from dicast._utils.errors import DeferredWarnings


class BaseResult(ABC):
    _pandas: bool

    @property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json: settings, counts, convergence, findings and warnings.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").summary["counts"]
            {'ratings': 6, 'items': 2, 'raters': 3, 'classes': 2, 'gold': 0}
        """
        return copy.deepcopy(self._summary)

    def save(
        self, path: str | os.PathLike[str], *, format: Format = "csv", report: bool = True
    ) -> None:
        """Store the fit, completely or not at all, so that `dicast.load(path)` opens it.

        Args:
            path: A name with an extension, such as `fit.nc`, becomes that one file. A folder, or a
                name without an extension, gets all that the command's `--out` writes.
            format: That of the folder's tables: "csv", "parquet" or "xlsx".
            report: Whether the folder gets report.html.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").save("results")
        """
        path = Path(path).expanduser()
        if path.suffix and not path.is_dir():
            replace_fit(path, self._store_alone, check_stored)
            return
        with DeferredWarnings() as warnings:
            self._write(ResultFolder(path, format, report), warnings.append)

    def report(self) -> str:
        """The content of report.html. A notebook shows it in place of the result.

        Example:
            >>> import dicast
            >>> result = dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority")
            >>> "Problem raters" in result.report()
            True
        """
        return render(self._report())

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's style and the notebook's leave each other alone.
        page = html.escape(self.report().replace('href="#', 'href="about:srcdoc#'))
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe title="dicast report" sandbox style="{style}" srcdoc="{page}"></iframe>'

    def _frame(self, table: pl.DataFrame | None) -> Frame:
        return as_frame(table, pandas=self._pandas)

    def _store_alone(self, path: Path) -> None:
        """Write a fit.nc that needs nothing beside it."""
        self._contents().store(path)

    def _write(self, folder: ResultFolder, warn: Warn) -> None:
        folder.write(self._contents(), self._summary, self._report, warn)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return self._summarize()

    @abstractmethod
    def _summarize(self) -> dict[str, Any]: ...

    @abstractmethod
    def _contents(self) -> Contents: ...

    @abstractmethod
    def _report(self) -> AnyReport: ...


class GroupedResult(BaseResult):
    """A result whose items may be in groups. docs/groups.md describes the tables."""

    @cached_property
    def groups(self) -> Frame | None:
        """The leaderboard: each group's class shares or mean score. None without groups.

        Example:
            >>> import dicast
            >>> rows = [{"item": n, "rater": "a", "label": n < 8, "set": n % 2} for n in range(9)]
            >>> dicast.fit(rows, group="set", progress=False).groups.columns[:5]
            ['set', 'class', 'items', 'gold', 'estimate']
        """
        return self._group_table(Groups.table)

    @cached_property
    def differences(self) -> Frame | None:
        """A row for each two groups: their difference, and the chance that the first is higher.

        Example:
            >>> import dicast
            >>> rows = [{"item": n, "rater": "a", "label": n < 8, "set": n % 2} for n in range(9)]
            >>> dicast.fit(rows, group="set", progress=False).differences.columns[:4]
            ['set', 'versus_set', 'class', 'difference']
        """
        return self._group_table(Groups.differences)

    @cached_property
    def rater_groups(self) -> Frame | None:
        """A row for each rater and group: how they do there, and whether they favour it.

        Example:
            >>> import dicast
            >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").rater_groups is None
            True
        """
        return self._group_table(Groups.by_rater)

    def _group_table(self, table: Callable[[Groups], pl.DataFrame | None]) -> Frame | None:
        return None if self._groups is None else self._frame(table(self._groups))

    @cached_property
    def _groups(self) -> Groups | None:
        return self._find_groups()

    @abstractmethod
    def _find_groups(self) -> Groups | None: ...
