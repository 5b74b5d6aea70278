"""SageMaker Ground Truth's output folder, and manifests that keep every worker's answer."""

from collections.abc import Iterator
from typing import Any

from dicast._io.exports.answers import Export, Row, as_string, members, objects
from dicast._io.exports.mturk import read_form
from dicast._io.formats.sources import Document
from dicast._io.tables import RawTable
from dicast._utils.errors import InputError

TOOL = "a SageMaker Ground Truth job"

_RESPONSES, _ALL = "worker-response", "annotationsFromAllWorkers"


def select(documents: list[Document]) -> list[Document]:
    """A job's folder holds each rating twice, and labels made from them. Take each rating once."""
    for name in (_RESPONSES, "consolidation-request", "output.manifest"):
        if found := [document for document in documents if name in document.parts]:
            return found
    return documents


def recognises(raw: RawTable) -> bool:
    requested = raw.has("annotations") or raw.has("consolidatedAnnotation")
    answered = raw.has("workerId", "answerContent") or (raw.has("datasetObjectId") and requested)
    return answered or _is_manifest(raw)


def _is_manifest(raw: RawTable) -> bool:
    return any(name.endswith(("-metadata.human-annotated", f".{_ALL}")) for name in raw.header)


def collect(export: Export) -> None:
    export.items_from, export.raters_from = "their place in the manifest", "'workerId'"
    export.untyped = True
    jobs = {_job(raw) for raw in export.batch.raw_tables}
    for row in export.rows():
        job = f"{_job(row.raw)}/" if len(jobs) > 1 else ""
        if row.raw.has("answerContent"):
            item = job + "".join(row.raw.parts[-2:-1])
            form = members(row.value("answerContent"))
            time = row.text("submissionTime") or row.text("acceptanceTime")
            export.add(row, (item, row.text("workerId")), read_form(form)[0], time=time)
        text = row.text("source") or row.text("source-ref")
        item = job + (row.text("datasetObjectId") or str(row.at))
        if _is_manifest(row.raw) and len(export.batch.raw_tables) > 1:
            item, export.items_from = text, "their source"
        text = text or as_string(members(row.value("dataObject")).get("content"))
        for prefix, annotation in _annotations(row):
            form = members(members(annotation.get("annotationData")).get("content"))
            choices = {prefix + name: value for name, value in read_form(form)[0].items()}
            export.add(row, (item, as_string(annotation.get("workerId"))), choices, text=text)
    if not (export.answers or export.left_out) and _is_manifest(raw := export.batch.raw_tables[0]):
        raise InputError(
            f"{raw.source} is a SageMaker manifest, which holds no single ratings. Name "
            f"the job's folder, which has them under annotations/{_RESPONSES}."
        )


def _annotations(row: Row) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each worker's, with the job's name as a prefix where a manifest holds several jobs."""
    yield from (("", each) for each in objects(row.value("annotations")))
    for job in members(members(row.value("consolidatedAnnotation")).get("content")).values():
        yield from (("", each) for each in objects(members(job).get(_ALL)))
    names = [name for name in row.raw.header if name.endswith(f".{_ALL}")]
    for name in names:
        prefix = name.removesuffix(_ALL) if len(names) > 1 else ""
        yield from ((prefix, each) for each in objects(row.value(name)))


def _job(raw: RawTable) -> str:
    """The name of the folder that holds `annotations`."""
    pairs = zip(raw.parts, raw.parts[1:], strict=False)
    return next((job for job, inner in reversed(list(pairs)) if inner == "annotations"), "")
