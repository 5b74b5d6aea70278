"""The output of OpenAI's Batch API, in which a model judges the item that `custom_id` names."""

import re
from collections.abc import Sequence
from typing import Any

from dicast._io.columns import is_called
from dicast._io.exports.answers import members, objects
from dicast._io.formats.records import Record
from dicast._io.formats.sources import Document
from dicast._io.logs.runs import (
    UNKNOWN_MEASURE,
    Key,
    Log,
    Run,
    Sample,
    Score,
    content_text,
    inside,
    numbered,
    prompt_text,
    score_of,
    text_of,
    whole,
)
from dicast._io.tables import Warn
from dicast._utils.errors import counted, quoted

TOOL = "OpenAI Batch output"
MARK = '"custom_id"'
NO_SCORES = (
    "Name the batch's output file, not its input. Each reply must be a short verdict, a JSON "
    "object, or text that ends with a line such as 'Verdict: pass'."
)

_LONGEST_VERDICT = 40
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_LAST_LINE = re.compile(r"(?i)(?:final )?(verdict|grade|label|rating|score|answer) ?: *(.+)")
_COMMENTARY = (
    "reason reasoning rationale explanation justification analysis comment critique feedback "
    "thought thinking note evidence confidence id"
)


def recognises(record: Record) -> bool:
    response = record.get("response")
    answered = "body" in members(response) or (not response and bool(record.get("error")))
    return "custom_id" in record and (answered or {"url", "body"} <= record.keys())


def read(records: list[Record], document: Document) -> Log:
    log, samples, times = Log(document), [], []
    for record in records:
        item = text_of(record.get("custom_id"))
        if "url" in record:
            body = members(record.get("body"))
            log.notes[item] = prompt_text(body.get("messages") or body.get("input"))
            continue
        body = members(inside(record, "response", "body"))
        status = whole(inside(record, "response", "status_code"), 200)
        failed = bool(record.get("error") or body.get("error")) or status != 200
        judge = text_of(body.get("model")) or text_of(document.stem)
        verdicts = {} if failed else _verdicts(_reply(body)) or {UNKNOWN_MEASURE: None}
        scores = {Key(judge, name): score for name, score in verdicts.items()}
        samples.append(Sample(item, scores, failed=failed, answer=text_of(body.get("id"))))
        times.append(text_of(body.get("created") or body.get("created_at")))
    if samples:
        log.runs.append(Run(document.source, samples, time=min(filter(None, times), default="")))
    return log


def _reply(body: Record) -> str:
    """The text of a chat completion or a response, or the arguments of the tool that it calls."""
    choice = next(iter(objects(body.get("choices"))), {})
    outputs = [members(choice.get("message")), *objects(body.get("output"))]
    calls = [members(call.get("function")) for call in objects(outputs[0].get("tool_calls"))]
    texts = [choice.get("text")]
    texts += [each.get("content") for each in outputs if each.get("type") != "reasoning"]
    texts += [each.get("arguments") for each in calls + outputs]
    return next(filter(None, map(content_text, reversed(texts))), "")


def _verdicts(reply: str) -> dict[str, Score | None]:
    """The fields of a JSON reply, or else the reply itself if it is short enough to be a label."""
    reply = fenced[1].strip() if (fenced := _FENCED.fullmatch(reply)) else reply
    if reply.startswith("{"):
        return {
            text_of(name): _short(value)
            for name, value in _fields(members(reply)).items()
            if not is_called(re.split(r"[._ ]", name)[-1], _COMMENTARY) and _short(value)
        }
    last = reply.rpartition("\n")[2].replace("*", "").strip()
    found = _LAST_LINE.fullmatch(last)
    score = _short(found[2].strip("[]. ") if found else reply.strip('"*'))
    return {"reply": score} if score else {}


def _fields(record: Record) -> Record:
    found: Record = {}
    for name, value in record.items():
        nested = isinstance(value, dict)
        found |= {f"{name}.{key}": each for key, each in value.items()} if nested else {name: value}
    return found


def _short(value: Any) -> Score | None:
    text = text_of(value)
    return score_of(text) if len(text) <= _LONGEST_VERDICT and "\n" not in text else None


def collect(logs: Sequence[Log], warn: Warn) -> list[Run]:
    """One run with a sample for each item, in which a model's further verdicts are numbered."""
    texts = {item: text for log in logs for item, text in log.notes.items()}
    runs = sorted((run for log in logs for run in log.runs), key=lambda run: run.time)
    scores: dict[str, dict[Key, Score | None]] = {}
    failed, seen, repeated, lost = set(), set(), set(), 0
    for sample in (sample for run in runs for sample in run.samples):
        own = scores.setdefault(sample.id, {})
        if sample.failed:
            failed.add(sample.id)
        lost += sample.failed
        if sample.answer and (sample.id, sample.answer) in seen:
            continue
        seen.add((sample.id, sample.answer))
        taken, number = {key.rater for key, score in own.items() if score}, 1
        for (judge, measure), score in sample.scores.items():
            while (rater := numbered(judge, number)) in taken:
                number += 1
            own[Key(rater, measure)] = score
            if score and number > 1:
                repeated.add(rater)
    if repeated:
        warn(
            "A model judged some items again, and each further run is a rater: "
            f"{quoted(sorted(repeated))}. Runs of one model share their mistakes, so put them in "
            "one family with --families."
        )
    if answered := [item for item in sorted(failed) if scores[item]]:
        warn(
            f"{counted(lost, 'request')} ended in an error, which is no verdict. Other requests "
            f"judged {counted(len(answered), 'such item')}: {quoted(answered, 3)}."
        )
    samples = [
        Sample(item, own, texts.get(item, ""), failed=item in failed and not own)
        for item, own in scores.items()
    ]
    return [Run(runs[0].source, samples)] if runs else []
