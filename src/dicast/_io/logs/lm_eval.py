"""The samples of lm-evaluation-harness, and the file of results that names their model."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dicast._io.exports.answers import item_text, members
from dicast._io.formats import read_text, sources
from dicast._io.formats.records import Record, decode
from dicast._io.formats.sources import Document
from dicast._io.logs.runs import (
    Key,
    Log,
    Run,
    Sample,
    Score,
    inside,
    numbered,
    prompt_text,
    scalars,
    score_of,
    text_of,
)
from dicast._io.tables import Warn
from dicast._utils.errors import InputError, quoted

TOOL = "lm-evaluation-harness's samples"
MARK = '"filtered_resps"|"n-shot"'
NO_SCORES = "Run lm_eval with --log_samples, and name the folder that has its samples_ files."
FILE_NAME = re.compile(r"(?:samples_(?P<task>.+)|results)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)")

_NO_METRIC = re.compile(r"doc(_id)?|target|arguments|(filtered_)?resps|filter|metrics|.*_hash")


def recognises(record: Record) -> bool:
    return {"doc_id", "filtered_resps"} <= record.keys() or {"results", "n-shot"} <= record.keys()


def read(records: list[Record], document: Document) -> Log:
    if "doc_id" not in records[0]:
        return Log(document, notes={"model": _model(records[0])})
    named = FILE_NAME.fullmatch(document.stem)
    task = text_of((named and named["task"]) or document.stem.removeprefix("samples_"))
    samples: dict[str, Sample] = {}
    scores: dict[str, dict[Key, Score | None]] = {}
    lines: Counter[tuple[str, str]] = Counter()
    for record in records:  # a line for each document and filter
        name, way = f"{task}/{text_of(record.get('doc_id'))}", text_of(record.get("filter"))
        if name not in samples:
            content = f"{name}\n{text_of(record.get('doc_hash'))}"
            own, doc = scores.setdefault(name, {}), scalars(record.get("doc"))
            text = _prompt(record.get("arguments")) or item_text(doc)
            samples[name] = Sample(name, own, text, doc, content=content)
        lines[name, way] += 1  # earlier versions do not name the filter
        metrics = record.get("metrics")
        if not isinstance(metrics, list):
            metrics = [key for key in record if not _NO_METRIC.fullmatch(key)]
        for metric in map(text_of, metrics):
            # A list is an input to a metric of the whole set, such as BLEU.
            if not isinstance(value := record.get(metric), list | dict):
                rater = metric if way in ("", "none") else f"{metric}/{way}"
                rater = numbered(rater, lines[name, way])
                scores[name][Key(rater, rater)] = score_of(value)
    return Log(document, [Run(document.source, [*samples.values()], about={"task": task})])


def _prompt(arguments: Any) -> str:
    """The first argument of the first request."""
    for _ in range(2):
        listed = arguments if isinstance(arguments, list) else members(arguments).values()
        arguments = next(iter(listed), None)
    return prompt_text(arguments)


def _model(results: Record) -> str:
    arguments = inside(results, "config", "model_args")
    found = re.search(r"(?:pretrained|model)=([^,]+)", text_of(arguments))
    return text_of(results.get("model_name") or (found and found[1]))


def collect(logs: Sequence[Log], warn: Warn) -> list[Run]:
    """Name each run's model by the results of the same time, or else by its folder."""
    models = {log.document.bare_parts: log.notes["model"] for log in logs if log.notes}
    runs, unnamed = [], set()
    for log in logs:
        named, folder = FILE_NAME.fullmatch(log.document.stem), log.document.parts[:-1]
        time = named["time"] if named else ""
        results = *folder, f"results_{time}" if time else "results"
        if log.runs and results not in models:
            models[results] = _model_on_disk(Path(*folder, f"{results[-1]}.json")) if folder else ""
        for run in log.runs:
            if not (model := models[results]) and folder:
                unnamed.add(model := text_of(folder[-1]).replace("__", "/"))
            about, run_id = {**run.about, "model": model}, time and f"{time} {run.about['task']}"
            runs.append(run._replace(system=model, about=about, time=time, id=run_id))
    if unnamed:
        warn(
            "No results file beside the samples names their model, so it is called after their "
            f"folder: {quoted(sorted(unnamed))}."
        )
    return runs


def _model_on_disk(path: Path) -> str:
    with suppress(InputError):
        if isinstance(document := sources.named(path), Document):
            text = read_text(document.read(), document.source, None)
            return _model(members(next(decode(text, document.source), (0, None))[1]))
    return ""
