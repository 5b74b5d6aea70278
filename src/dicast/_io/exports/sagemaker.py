"""SageMaker Ground Truth's output folder."""

from dicast._io.exports.answers import Export, as_string, members, objects
from dicast._io.exports.mturk import read_form
from dicast._io.formats.sources import Document
from dicast._io.tables import RawTable
from dicast._utils.errors import InputError

TOOL = "a SageMaker Ground Truth job"

_RESPONSES = "worker-response"


def select(documents: list[Document]) -> list[Document]:
    """A job's folder holds each rating twice, and labels made from them. Take each rating once."""
    for folder in (_RESPONSES, "consolidation-request"):
        if found := [document for document in documents if folder in document.parts]:
            return found
    return documents


def recognises(raw: RawTable) -> bool:
    answered = raw.has("workerId", "answerContent") or raw.has("datasetObjectId", "annotations")
    return answered or _is_manifest(raw)


def _is_manifest(raw: RawTable) -> bool:
    return any(name.endswith("-metadata.human-annotated") for name in raw.header)


def collect(export: Export) -> None:
    export.items_from, export.raters_from = "their place in the manifest", "'workerId'"
    export.untyped = True
    jobs = {_job(raw) for raw in export.batch.raw_tables}
    for row in export.rows():
        if _is_manifest(row.raw):
            raise InputError(
                f"{row.raw.source} is a SageMaker manifest, which holds no single ratings. Name "
                f"the job's folder, which has them under annotations/{_RESPONSES}."
            )
        job = f"{_job(row.raw)}/" if len(jobs) > 1 else ""
        if row.raw.has("answerContent"):
            item = job + "".join(row.raw.parts[-2:-1])
            form = members(row.value("answerContent"))
            time = row.text("submissionTime") or row.text("acceptanceTime")
            export.add(row, (item, row.text("workerId")), read_form(form)[0], time=time)
        for annotation in objects(row.value("annotations")):
            form = members(members(annotation.get("annotationData")).get("content"))
            who = job + row.text("datasetObjectId"), as_string(annotation.get("workerId"))
            text = as_string(members(row.value("dataObject")).get("content"))
            export.add(row, who, read_form(form)[0], text=text)


def _job(raw: RawTable) -> str:
    """The name of the folder that holds `annotations`."""
    pairs = zip(raw.parts, raw.parts[1:], strict=False)
    return next((job for job, inner in reversed(list(pairs)) if inner == "annotations"), "")
