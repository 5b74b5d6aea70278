"""promptfoo's results: JSON of any version, or JSON lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from dicast._io.exports.answers import members, objects
from dicast._io.formats.records import Record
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
    runs_of,
    scalars,
    text_of,
    unused,
    whole,
)

TOOL = "promptfoo's results"
MARK = '"success"'
NO_SCORES = "Give the tests assertions, and check that the providers answer."
OVERALL = Key("overall", "overall")
collect = runs_of

_PROVIDER_FAILED = 2  # a failure's reason; 1 is a failed assertion
_GRADER_FAILED = re.compile(r"API (call )?error|Could not extract JSON|No output$")
_SHORT_NAME = re.compile(r"[^{\n]{1,40}")


def _rows(record: Record) -> list[Record]:
    results = record.get("results", [record])
    return objects(inside(results, "results") or results)


def recognises(record: Record) -> bool:
    row = next(iter(_rows(record)), {})
    return "success" in row and isinstance(inside(row, "prompt", "raw"), str)


def read(records: list[Record], document: Document) -> Log:
    whole_runs = [[record] for record in records] if "results" in records[0] else [records]
    return Log(document, [run for each in whole_runs for run in _runs(each, document.source)])


def _runs(records: list[Record], source: str) -> Iterator[Run]:
    """A run for each provider and prompt. Rows are in the order in which they finished."""
    rows = [row for record in records for row in _rows(record)]
    rows.sort(key=lambda row: (whole(row.get("testIdx"), 0), whole(row.get("promptIdx"), 0)))
    tests: dict[str, int] = {}
    columns: dict[tuple[int, str, str], list[Sample]] = {}
    epochs: Counter[Any] = Counter()
    for row in rows:
        label = text_of(inside(row, "prompt", "label") or inside(row, "prompt", "display"))
        column = whole(row.get("promptIdx"), 0), _provider(row.get("provider")), label
        given = members(inside(row, "testCase", "vars") or row.get("vars"))
        content = json.dumps([given, inside(row, "testCase", "description")], sort_keys=True)
        epochs[column, content] += 1
        sample = Sample(
            str(tests.setdefault(content, len(tests) + 1)),
            _scores(row),
            prompt_text(inside(row, "prompt", "raw")),
            scalars(inside(row, "testCase", "metadata")) | scalars(given),
            epochs[column, content],
            _failed(row),
            content,
            text_of(row.get("id")),
        )
        columns.setdefault(column, []).append(sample)
    columns = dict(sorted(columns.items(), key=lambda pair: pair[0][0]))
    prompts = list(dict.fromkeys(label for _, _, label in columns))
    time = text_of(inside(records[0], "results", "timestamp") or records[0].get("timestamp"))
    task = text_of(inside(records[0], "config", "description"))
    for (_, provider, label), samples in columns.items():
        prompt = label if _SHORT_NAME.fullmatch(label) else f"prompt{prompts.index(label) + 1}"
        system = "/".join(filter(None, [provider, prompt if prompts[1:] or not provider else ""]))
        about = {"task": task, "model": provider, "prompt": prompt}
        yield Run(source, samples, system, about, time, samples[0].answer)


def _provider(provider: Any) -> str:
    provider = inside(provider, "text") or provider  # graders may be listed by their kind
    return text_of(inside(provider, "label") or inside(provider, "id") or provider)


def _failed(row: Record) -> bool:
    """A failed assertion fills in `error` too."""
    if whole(row.get("failureReason"), 0) == _PROVIDER_FAILED or inside(row, "response", "error"):
        return True
    answered = row.get("gradingResult") or inside(row, "response", "output") is not None
    return bool(row.get("error")) and not answered


def _scores(row: Record) -> dict[Key, Score | None]:
    grading = members(row.get("gradingResult"))
    scores: dict[Key, Score | None] = {}
    criteria: dict[tuple[str, str], list[Any]] = {}
    for result in _assertions(grading):
        assertion = members(result["assertion"])
        kind, metric = text_of(assertion.get("type")), text_of(assertion.get("metric"))
        criterion = assertion.get("value"), assertion.get("threshold"), assertion.get("transform")
        if criterion not in (others := criteria.setdefault((kind, metric), [])):
            others.append(criterion)
        name = numbered(kind, others.index(criterion) + 1)
        judge = assertion.get("provider")
        if re.search("rubric|graded|factuality|g-eval|relevance|context-", kind):
            judge = judge or inside(row, "testCase", "options", "provider")
        rater = ":".join(filter(None, [name, _provider(judge)]))
        taken = {key.rater for key in scores if key.measure == (metric or name)}
        scores[Key(unused(rater, taken), metric or name)] = _score(result)
    if grading.get("reason") == "No assertions" or "success" not in row:
        return scores
    overall = Score(text_of(row["success"]), text_of(row.get("score")))
    return {OVERALL: overall if all(scores.values()) else None} | scores


def _assertions(grading: Record) -> Iterator[Record]:
    """The parts of a result follow it in the list. A set has no assertion, so its parts count."""
    skipped = 0
    for result in objects(grading.get("componentResults")):
        if skipped:
            skipped -= 1
        elif inside(result, "assertion", "type") not in (None, "assert-set"):
            skipped = len(objects(result.get("componentResults")))
            yield result


def _score(result: Record) -> Score | None:
    passed, reason = result.get("pass"), text_of(result.get("reason"))
    broken = not passed and _GRADER_FAILED.match(reason)
    if broken or inside(result, "metadata", "graderError") or not isinstance(passed, bool):
        return None
    return Score(text_of(passed), text_of(result.get("score")))
