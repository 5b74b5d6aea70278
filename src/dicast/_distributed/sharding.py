"""Decides whether a fit leaves its ratings on the workers, and is the client's side of that read.

Each worker reads a group of files and reports names and counts (`parquet`). The client then assigns
the codes, with the same warnings and errors as in a local read. Last, the workers exchange ratings
until each shard has whole items (`shuffle`), with those of any stored fit (`joining`).
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol, get_args

import numpy as np
import polars as pl

from dicast._data.columns import Name, RaterColumns
from dicast._data.ratings import BaseRatings
from dicast._data.sharded import ShardedRatings
from dicast._distributed.joining import Unsorted
from dicast._distributed.parquet import File, Summary, coded, read_files
from dicast._distributed.tasks import Cluster, Task
from dicast._io import matching
from dicast._io.coding.ratings import (
    Blanks,
    check_blanks,
    choose_classes,
    undeclared,
)
from dicast._io.detect import describe_file_raters, find_documents, join_descriptions
from dicast._io.formats import sources
from dicast._io.options import Layout, Repeats
from dicast._io.tables import Batch, Kind, RawTable, Table, Warn, restore
from dicast._utils import errors
from dicast._utils.errors import require_choice
from dicast.models._base.model import Model

SHARDED_MODELS = ("auto", "idbcc", "pooled", "ibcc", "dawid-skene")
_GROUP_BYTES = 2**25  # about how much of the files one task reads


class Source(Protocol):
    """The arguments of `dicast.fit` that say what to read, and how."""

    @property
    def ratings(self) -> Any: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def classes(self) -> Sequence[Name] | None: ...
    @property
    def repeats(self) -> Repeats | None: ...
    @property
    def features(self) -> Any: ...


def is_sharded(
    source: Source, model: Model, earlier: BaseRatings | None, *, partitioned: bool
) -> bool:
    """Whether the ratings are to stay on the workers. If the user may expect it, warn if not."""
    stored = isinstance(earlier, ShardedRatings)
    if not (stored or partitioned):
        return False
    reasons = {
        f"only {', '.join(SHARDED_MODELS)} can be sharded": model.name not in SHARDED_MODELS,
        "a fit with features needs them": source.features is not None,
        "the fit to start from is not sharded": earlier is not None and not stored,
        "they have tags": source.layout.tags is not None,
        "they have times": source.layout.time is not None,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        warn_not_sharded(reason)
    return not reason


def read_on_workers(
    source: Source, layout: Layout, cluster: Cluster, warn: Warn
) -> tuple[Table, Unsorted]:
    """A table without rows that describes a partitioned input, and its ratings.

    If it raises `UnshardableError`, it has given no warning yet.
    """
    classes, repeats = source.classes, source.repeats
    if repeats is not None:
        require_choice("repeats", repeats, get_args(Repeats))
    listing_warnings: list[str] = []
    batch, files = _list_files(source.ratings, listing_warnings.append)
    read = partial(read_files, layout=layout, classes=classes, several=len(files) > 1)
    contents = cluster.spread(
        "read", [(partial(read, group), []) for group in _file_groups(files, cluster)]
    )
    summaries: list[Summary] = cluster.fetch(
        cluster.submit("summary", [(attrgetter("summary"), [content]) for content in contents])
    )
    for message in chain(listing_warnings, *(summary.warnings for summary in summaries)):
        warn(message)
    table = _merged_table(batch, summaries, warn)
    spelled, kind = _classes(table, summaries, classes, warn)
    rater_ids = matching.Distinct.of(pl.concat(summary.raters for summary in summaries))
    rater_codes, raters = matching.code_raters(rater_ids, table.source, warn)
    ends = np.cumsum([len(summary.raters) for summary in summaries])
    tasks: list[Task] = [
        (partial(coded, own, matching.find_labels(summary.labels["label"], spelled)), [content])
        for own, summary, content in zip(
            np.split(rater_codes, ends[:-1]), summaries, contents, strict=True
        )
    ]
    by_rater = RaterColumns(restore(raters, table.kinds["rater"]))
    names = by_rater, restore(spelled, kind), table.kinds["item"]
    return table, Unsorted(
        cluster.submit("read", tasks), *names, repeats, batch.first_row(len(files))
    )


def _classes(
    table: Table, summaries: list[Summary], declared: Sequence[Name] | None, warn: Warn
) -> tuple[list[str], Kind]:
    labels = pl.concat(summary.labels for summary in summaries)
    labels = labels.group_by("label", maintain_order=True).agg(pl.first("row"), pl.sum("times"))
    times = labels["times"].to_numpy()
    check_blanks(table.source, table.place, int(times.sum()), _merged_blanks(summaries), warn)
    spelled, kind = choose_classes(table, labels["label"], times, declared, warn)
    if ((answers := matching.find_labels(labels["label"], spelled)) < 0).any():
        raise undeclared(table, labels, answers, spelled)
    return spelled, kind


def warn_if_partitioned(ratings: object) -> None:
    """Tell the user that a comparison on a cluster reads partitioned ratings on the client."""
    if is_partitioned(ratings):
        warn_not_sharded("a comparison is not sharded", "fits")


def warn_not_sharded(reason: str, spread: str = "chains") -> None:
    errors.warn(
        f"All the ratings are read on this machine, since {reason}. The {spread} are still spread "
        "over the workers."
    )


def is_partitioned(source: Any) -> bool:
    """Whether `source` is a folder of Parquet files, or several of them."""
    if source is None or not sources.is_file(source):
        return False
    documents, _ = find_documents(source, lambda _: None, rated=True)
    paths = source if isinstance(source, list | tuple) else [source]
    if any(each.extension not in ("parquet", "pq") for each in documents):
        return False
    several = len(documents) > 1 or isinstance(sources.named(paths[0]), Path)
    return several and all(Path(*each.parts).is_file() for each in documents)


def _list_files(source: Any, warn: Warn) -> tuple[Batch, list[File]]:
    """The files to read, and a batch of empty sheets that names files and rows for messages."""
    documents, whole = find_documents(source, warn, rated=True)
    raw_tables = [
        RawTable([], lambda _: [], pl.Series(), each.source, "row", (*each.parts[:-1], each.stem))
        for each in documents
    ]
    batch = Batch(raw_tables, whole if len(raw_tables) > 1 else raw_tables[0].source)
    return batch, [
        File(Path(*document.parts), document.source, name, batch.first_row(number))
        for number, (document, name) in enumerate(zip(documents, batch.names, strict=True))
    ]


def _file_groups(files: list[File], cluster: Cluster) -> list[list[File]]:
    """Consecutive files for each reading task."""
    size = sum(file.path.stat().st_size for file in files)
    count = min(len(files), max(2 * len(cluster.slots), size // _GROUP_BYTES))
    return [
        files[group[0] : group[-1] + 1] for group in np.array_split(np.arange(len(files)), count)
    ]


def _merged_table(batch: Batch, summaries: list[Summary], warn: Warn) -> Table:
    """One description of the input, from those of all the files."""
    found = [pair for summary in summaries for pair in summary.tables]
    by_file = [
        name for name, (_, is_one_rater) in zip(batch.names, found, strict=True) if is_one_rater
    ]
    description = describe_file_raters(
        join_descriptions(table.description for table, _ in found), by_file, len(found), warn
    )
    return found[0][0]._replace(source=batch.source, place=batch.place, description=description)


def _merged_blanks(summaries: list[Summary]) -> Blanks:
    """For each column, the total count of blank values and the first of them."""
    found = {}
    for role in summaries[0].tables[0][0].kinds:
        if blanks := [summary.blanks[role] for summary in summaries if role in summary.blanks]:
            found[role] = sum(count for count, _ in blanks), blanks[0][1]
    return found
