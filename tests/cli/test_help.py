"""A help page starts with the few options that a first-time user needs."""

import io
import re

import pytest
from rich.console import Console

from dicast.cli.commands import app


def panels(command):
    """The first word of each row, by the title of its panel."""
    console = Console(file=io.StringIO(), width=1000, color_system=None)
    app.help_print(command.split(), console=console)
    parts = re.split(r"(?m)^[╭┌]─ (.+?) ─.*", console.file.getvalue())[1:]
    return {
        title: re.findall(r"(?m)^│ +(?:\* +)?([\w-]+)", rows)
        for title, rows in zip(parts[::2], parts[1::2], strict=True)
    }


def commands(parent=""):
    return [name for rows in panels(parent).values() for name in rows if name[0] != "-"]


COMMANDS = [name for name in commands() if name != "gp"] + [f"gp {name}" for name in commands("gp")]


def test_the_three_questions_come_first():
    assert next(iter(panels("").values())) == ["fit", "score", "rank"]
    assert {"demo", "next", "gp regress"} <= set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_at_most_five_main_options_follow_the_arguments(command):
    shown = panels(command)
    first = ["Main options"] if command == "demo" else ["Arguments", "Main options"]
    assert list(shown)[: len(first)] == first
    assert 1 <= len(shown["Main options"]) <= 5
    assert "Parameters" not in shown  # where an option without a panel would go


def test_the_main_options_of_fit():
    assert panels("fit")["Main options"] == ["--out", "--gold", "--features", "--group", "--model"]
