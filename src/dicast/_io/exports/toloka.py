"""Toloka's pool results."""

from typing import Any

from dicast._io.exports.answers import Export, Row, item_text
from dicast._io.layouts.long import JOINER
from dicast._io.tables import RawTable
from dicast._utils.errors import InputError

TOOL = "a Toloka export"

_WORKER, _TASK = "ASSIGNMENT:worker_id", "ASSIGNMENT:task_id"


def recognises(raw: RawTable) -> bool:
    return bool(raw.prefixed("INPUT:") and raw.prefixed("OUTPUT:"))


def collect(export: Export) -> None:
    for raw in export.batch.raw_tables:
        if not raw.has(_WORKER) and export.layout.rater is None:
            raise InputError(
                f"{raw.source} is from Toloka, but has no column {_WORKER}, so it holds no "
                "single ratings. Download the results with the workers' ids, not aggregated."
            )
    by_task = all(raw.has(_TASK) for raw in export.batch.raw_tables)
    export.items_from = repr(_TASK) if by_task else "their inputs"
    export.raters_from, export.untyped, export.blank_is_none = repr(_WORKER), True, True
    for row in export.rows():
        inputs = {name: row.text(name) for name in row.raw.prefixed("INPUT:").values()}
        status = row.text("ASSIGNMENT:status").lower()
        item = row.text(_TASK) if by_task else JOINER.join(filter(None, inputs.values()))
        if status in ("rejected", "expired", "skipped"):
            export.left_out[status] += 1
        elif item or row.text(_WORKER):
            who = item, row.text(_WORKER)
            time = row.text("ASSIGNMENT:submitted") or row.text("ASSIGNMENT:started")
            export.add(row, who, _prefixed(row, "OUTPUT:"), text=item_text(inputs), time=time)
            export.add(row, who, _prefixed(row, "GOLDEN:"), control=True)


def _prefixed(row: Row, prefix: str) -> dict[str, Any]:
    return {name: row.json(column) for name, column in row.raw.prefixed(prefix).items()}
