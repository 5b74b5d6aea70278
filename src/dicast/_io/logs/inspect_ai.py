"""Inspect's logs: a JSON file, or a zip with a header and a member for each sample."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from zipfile import ZipFile

from dicast._io.exports.answers import members, objects
from dicast._io.formats.records import Record, decode
from dicast._io.formats.sources import Document, read_member
from dicast._io.logs.runs import (
    Key,
    Log,
    Run,
    Sample,
    Score,
    inside,
    prompt_text,
    runs_of,
    scalars,
    score_of,
    text_of,
    unused,
    whole,
)
from dicast._utils.errors import InputError, counted

TOOL = "an Inspect log"
MARK = '"eval"'
NO_SCORES = "Score it with `inspect score`, or run it again with its samples logged."
collect = runs_of

_HEADERS = ("header.json", "_journal/start.json")  # the first is written when the run ends
_GRADERS = ("model_graded_qa", "model_graded_fact")
_OF_CORRECTNESS = {"answer", "choice", "exact", "includes", "match", "math", "pattern", *_GRADERS}
_JUDGE_OPTIONS = ("model", "model_role", "grader", "grader_model", "judge", "judge_model")


def recognises(record: Record) -> bool:
    return "status" in record and {"task", "model"} <= members(record.get("eval")).keys()


def read(records: list[Record], document: Document) -> Log:
    log = Log(document)
    for record in records:
        _add_run(log, record, objects(record.get("samples")))
    return log


def read_archive(archive: ZipFile, document: Document) -> Log | None:
    names = dict.fromkeys(archive.namelist())  # a sample that ran twice has two members

    def load(name: str) -> Record:
        source = f"{name!r} in {document.source}"
        text = read_member(archive, name, source).decode(errors="replace")
        return members(next(decode(text, source), (0, None))[1])

    if _HEADERS[1] not in names and document.extension != "eval":
        return None
    header = next((load(name) for name in _HEADERS if name in names), {})
    if not recognises(header := {"status": "started", **header}):
        raise InputError(
            f"{document.source} is a zip without the header of an Inspect log. Get the log "
            "again, or if it is an archive of tables, end its name with .zip."
        )
    samples = (load(name) for name in names if re.fullmatch(r"samples/.+\.json", name))
    _add_run(log := Log(document), header, samples)
    return log


def _add_run(log: Log, header: Record, records: Iterable[Record]) -> None:
    spec, source = members(header.get("eval")), log.document.source
    task, model = text_of(spec.get("task")).rpartition("/")[2], text_of(spec.get("model"))
    keys = _scorers(spec, header)
    samples = [_sample(record, task, keys) for record in records]
    samples.sort(key=lambda sample: (len(sample.id), sample.id, sample.epoch))
    time, run = _in_utc(text_of(spec.get("created"))), text_of(spec.get("task_id"))
    log.runs.append(Run(source, samples, model, {"task": task, "model": model}, time, run))
    if (status := text_of(header.get("status"))) != "success":
        state = "is still running, or was killed" if status == "started" else f"ended as {status!r}"
        log.warnings.append(
            f"The run in {source} {state}, and has {counted(len(samples), 'sample')} so far. Those "
            "that finish first may be the easier ones."
        )


def _in_utc(time: str) -> str:
    try:
        return datetime.fromisoformat(time).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        return time


def _scorers(spec: Record, header: Record) -> dict[str, Key]:
    """The rater and the measure behind each name that the samples' scores have."""
    options = {
        text_of(each.get("scorer")): members(each.get("params"))
        for each in objects(inside(header, "results", "scores"))
    }
    functions: dict[str, str] = {}
    for each in objects(spec.get("scorers")):
        name = function = text_of(each.get("name")).rpartition("/")[2]
        while name in functions:  # Inspect numbers the further uses of a scorer from 1
            name = f"{function}{whole(name.removeprefix(function), 0) + 1}"
        functions[name], options[name] = function, members(each.get("options"))
    keys: dict[str, Key] = {}
    measures: dict[tuple[str, str], str] = {}
    for name, given in options.items():
        function = functions.get(name) or _function(name)
        asked = {key: value for key, value in given.items() if key not in _JUDGE_OPTIONS}
        if function in _OF_CORRECTNESS and not (asked.get("template") or asked.get("instructions")):
            measure = "correct"
        else:
            fresh = unused(function, measures.values())
            measure = measures.setdefault((function, json.dumps(asked, sort_keys=True)), fresh)
        judge = _judge(function, given, spec)
        keys[name] = Key(f"{name}:{judge}" if judge else name, measure)
    return keys


def _function(name: str) -> str:
    return bare if (bare := re.sub(r"-?\d+$", "", name)) in _OF_CORRECTNESS else name


def _judge(function: str, options: Record, spec: Record) -> str:
    """The model that grades: the scorer's own, that of its role, or else the one under test."""
    found = [options.get(key) for key in _JUDGE_OPTIONS if key != "model_role"]
    role = text_of(options.get("model_role", "grader" if function in _GRADERS else None))
    found += [inside(spec, "model_roles", role), spec["model"] if function in _GRADERS else None]
    model = next(filter(None, found), None)
    return text_of(inside(model, "model") or model)


def _sample(record: Record, task: str, keys: Mapping[str, Key]) -> Sample:
    scores: dict[Key, Score | None] = {}
    given = members(record.get("scores")) or {"score": record.get("score")}  # as in version 1
    for name, score in given.items():
        if score is not None:
            function = _function(name := text_of(name))
            key = keys.get(name, Key(name, "correct" if function in _OF_CORRECTNESS else name))
            scores |= _scores(key, members(score))
    name, text = f"{task}/{text_of(record.get('id'))}", prompt_text(record.get("input"))
    return Sample(
        name,
        scores,
        text,
        scalars(record.get("metadata")),
        whole(record.get("epoch"), 1),
        failed=bool(record.get("error") or record.get("invalidation")),
        content=f"{name}\n{text}",
        answer=text_of(record.get("uuid")),
    )


def _scores(key: Key, score: Record) -> dict[Key, Score | None]:
    value: Any = score.get("value")
    if isinstance(value, list):
        value = {f"{key.measure}.{at}": each for at, each in enumerate(value, 1)}
    if isinstance(value, dict):
        return {Key(key.rater, text_of(name)): score_of(each) for name, each in value.items()}
    # Earlier versions mark an answer as incorrect when the grader's reply has no grade.
    ungraded = text_of(score.get("explanation")).startswith("Grade not found in model output")
    return {key: None if ungraded else score_of(value)}
