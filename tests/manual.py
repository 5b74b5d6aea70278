"""Reads the README and the pages under docs/: their examples, headings and links.

A comment on the line before a fenced block, which readers do not see, says what to do with it:

    <!-- not run: WHY -->    a `python` or `sh` block that cannot run in a test
    <!-- file: NAME -->      a block in any language that is saved under that name

`<!-- setup` on a line of its own opens Python that runs unseen, up to `-->`.
"""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^<!-- setup\n(?P<setup>.*?)^-->$"
    r"|^(?: *<!-- (?P<mark>not run|file): (?P<note>[^\n]+?) -->\n)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.DOTALL | re.MULTILINE,
)


class Block(NamedTuple):
    language: str
    text: str
    line: int  # of the page, on which the text starts
    runs: bool
    file: str | None = None


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    text = read(page)
    for found in _BLOCK.finditer(text):
        part = "text" if found["setup"] is None else "setup"
        code = re.sub(f"(?m)^{found['indent'] or ''}", "", found[part])
        line = text.count("\n", 0, found.start(part)) + 1
        file = found["note"] if found["mark"] == "file" else None
        language = "python" if part == "setup" else found["language"]
        yield Block(language, code, line, found["mark"] is None, file)


def prose(page):
    return _BLOCK.sub("", read(page))


def anchors(page):
    """As GitHub names the headings."""
    names = []
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        name = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        names.append(name)
        yield name if names.count(name) == 1 else f"{name}-{names.count(name) - 1}"


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", target):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor
