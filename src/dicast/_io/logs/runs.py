"""What every tool's log is reduced to, and helpers for the readers."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from dicast._io.exports.answers import as_string, members, objects
from dicast._io.formats.records import Record
from dicast._io.formats.sources import Document
from dicast._io.tables import Warn

UNKNOWN_MEASURE = ""  # of a reply that has no verdict
_TEXT_KEPT = 1000


class Key(NamedTuple):
    """Who gave a score, and what it measures. Raters of one measure answer one question."""

    rater: str
    measure: str


class Score(NamedTuple):
    label: str
    number: str = ""  # where the tool gives one beside the label


class Sample(NamedTuple):
    """One answer of a system, with its scores."""

    id: str  # of the question, with its task
    scores: Mapping[Key, Score | None]  # None where the rater gave no usable score
    text: str = ""
    metadata: Mapping[str, str] = {}
    epoch: int = 1
    failed: bool = False
    content: str = ""  # equal for the same question, whatever its id in another run
    answer: str = ""  # equal for the same answer, which another file may hold too


class Run(NamedTuple):
    """The answers of one system."""

    source: str  # how messages name its file
    samples: Sequence[Sample]
    system: str = ""
    about: Mapping[str, str] = {}  # further columns that all its samples share
    time: str = ""  # sorts runs from the earliest
    id: str = ""  # equal for the copies and the retries of a run


@dataclass
class Log:
    """What a file holds."""

    document: Document
    runs: list[Run] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)  # what it says of other files
    warnings: list[str] = field(default_factory=list)


def runs_of(logs: Sequence[Log], warn: Warn) -> list[Run]:
    return [run for log in logs for run in log.runs]


def text_of(value: Any) -> str:
    """A scalar as text that a table can hold."""
    return as_string(value).encode(errors="replace").decode().replace("\0", "")


def score_of(value: Any) -> Score | None:
    return Score(label) if (label := text_of(value)) else None


def scalars(value: Any) -> dict[str, str]:
    found = {text_of(name): text_of(each)[:_TEXT_KEPT] for name, each in members(value).items()}
    return {name: text for name, text in found.items() if name and text}


def inside(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def content_text(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    parts = content if isinstance(content, list) else [{"text": content}]
    return "\n".join(filter(None, (text_of(part.get("text")) for part in objects(parts))))


def prompt_text(prompt: Any) -> str:
    """A prompt that is a string, or the user's last turn in one that is a list of messages."""
    asked: list[Record] = [each for each in objects(prompt) if each.get("role") == "user"]
    return content_text(asked[-1].get("content") if asked else prompt)[:_TEXT_KEPT]


def whole(value: Any, default: int) -> int:
    text = as_string(value).removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 19 else default


def numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}#{number}"


def unused(name: str, taken: Container[str]) -> str:
    """The first of `name`, `name#2` and so on that is not taken."""
    return next(each for number in count(1) if (each := numbered(name, number)) not in taken)
