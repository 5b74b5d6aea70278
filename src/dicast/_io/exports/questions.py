"""Picks one of an export's questions, and makes a table of its answers."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from dicast._data.columns import Name
from dicast._io import columns
from dicast._io.exports.answers import RANKING, Answer, Export
from dicast._io.layouts import tags
from dicast._io.matching import as_numbers
from dicast._io.options import SAME_COLUMN, option
from dicast._io.tables import Table, Warn, as_text
from dicast._utils.errors import InputError, counted, quoted

Options = tuple[str, ...] | None  # those of a multi-select question; None for any other
_ROLES = ("item", "rater", "label")
_CELLS = (*_ROLES, "text", "time", "question", "tag")
_NUMBERED = re.compile(r"(.*?[^\W\d_])[_ .-]?(\d+)")
_PREFIX = re.compile(r"(?i)^((answer|answercontent|responses)\.|(output|golden):)")
_COMMENTS = "comment remark note feedback explanation reason rationale"
_METADATA = "worker hit assignment time timespent duration seconds browser useragent consent"
_LONGEST_CLASS = 200  # characters, on average


def to_table(export: Export, tool: str, classes: Sequence[Name] | None, warn: Warn) -> Table:
    source, layout = export.batch.source, export.layout
    question, parts = _choose(export, tool)
    answers, controls = (
        [
            answer._replace(item=f"{answer.item}: {part}") if part else answer
            for name, part in parts.items()
            for answer in found.get(name, [])
        ]
        for found in (export.answers, export.controls)
    )
    if layout.tags:
        answers += export.blanks if len(parts) == 1 else []
        options = _read_tags((answers, controls), export, classes, warn)
    else:
        options = _options(answers + controls, source)
    if options is None:
        export.left_out["skipped"] += sum(not answer.choice for answer in answers)
        answers = [answer for answer in answers if answer.choice]
    rows = [row for answer in answers for row in _ratings(answer, options, export)]
    cells = list(zip(*rows, strict=True)) or [()] * (1 + len(_CELLS))
    texts = {name: as_text(each)[0] for name, each in zip(_CELLS, cells[1:], strict=True)}
    original, tag = texts.pop("question"), texts.pop("tag")
    frame = pl.DataFrame({"row": pl.Series(cells[0], dtype=pl.Int64), **texts})
    frame = frame.with_columns(
        as_text([values.get(row) for row in cells[0]])[0].alias(role)
        for role, values in export.attributes.items()
    )
    if (layout.item or layout.rater) and len(frame) > 1 and frame["item"].equals(frame["rater"]):
        raise InputError(f"In {source}, {SAME_COLUMN}")
    if left_out := _left_out(export):
        warn(f"{source}: left out {left_out}.")
    for message in export.warnings:
        warn(message)
    known = _controls(controls, options, export, set(frame["item"]), warn)
    raters = "the files' names" if layout.layout == "files" else export.raters_from
    description = (
        f"{tool}: {'' if export.question else f'the question {question!r}, '}items from "
        f"{repr(layout.item) if layout.item else export.items_from}, raters from "
        f"{repr(layout.rater) if layout.rater else raters}"
    )
    if options is not None:
        items = len({answer.item for answer in answers})
        description += (
            f"; {counted(len(answers), 'multi-select answer')} on {counted(items, 'item')}, "
            "as a yes-or-no item for each option"
        )
    if known:
        description += f"; {counted(len(known), 'control item')} as gold"
    if others := [name for name in export.answers if name not in parts]:
        description += f"; not {quoted(others)}"
    description = "; ".join([description, *export.notes])
    table = Table(frame, dict.fromkeys(_ROLES, str), source, export.batch.place, description, known)
    table = table._replace(labels_from=export.items_from if export.question else repr(question))
    return tags.tagged(table, layout, options, original, tag) if layout.tags and options else table


def _read_tags(
    groups: Sequence[list[Answer]], export: Export, declared: Sequence[Name] | None, warn: Warn
) -> Options:
    """All the tags. The answers in the `groups` become selections of them."""
    layout, source = export.layout, export.batch.source

    def selected(answer: Answer) -> Sequence[str]:
        if isinstance(answer.choice, str):
            return tags.split_tags(answer.choice, layout.tags or "", declared)
        return answer.choice

    every = [answer for group in groups for answer in group]
    offered = [] if declared is not None else [tag for each in every for tag in each.offered]
    used = [tag for answer in every for tag in selected(answer)]
    options, spelled = tags.choose_tags(used + offered, layout, declared, source, warn)
    tags.check_count(len(every), len(every) * len(options), source)
    for group in groups:
        group[:] = [
            answer._replace(
                choice=tuple(spelled[tag] for tag in selected(answer)),
                offered=tuple(spelled[tag] for tag in answer.offered) if offered else (),
            )
            for answer in group
        ]
    return tuple(options)


def _choose(export: Export, tool: str) -> tuple[str, dict[str, str]]:
    """The chosen question, and the columns of its answers with the suffix each adds to an id."""
    _drop_other_than_classes(export)
    names, source = list(export.answers), export.batch.source
    asked = export.question or export.layout.question or export.layout.label
    asked = None if asked and asked.lower().endswith("taskanswers") else asked
    found = _named(asked, names, export) if asked else []
    unfit = [name for name in export.not_classes if name not in names]
    if asked and not found and (wanted := _named(asked, unfit, export)):
        raise _no_classes(export, tool, wanted)
    if not names:
        raise _no_classes(export, tool, unfit)
    likely = _class_questions(export)
    if len(chosen := found if asked else likely) == 1:
        return chosen[0], {chosen[0]: ""}
    bundles: dict[str, dict[str, str]] = {}
    for name in names:
        if numbered := _NUMBERED.fullmatch(name):
            bundles.setdefault(numbered[1], {})[name] = numbered[2]
    bundles = {stem: parts for stem, parts in bundles.items() if len(parts) > 1}
    if asked and (bare := _PREFIX.sub("", asked)) in bundles:
        return bare, bundles[bare]
    shown = found or (likely if asked is None and likely else names)
    fault = f"has no question {asked!r}" if asked and not found else "holds several questions"
    fault = fault if asked or likely else "has no question that clearly has classes"
    listed = _listed(export, shown, bundles if export.untyped else {})
    raise InputError(f"{source} {fault}. Choose one with {option('question')}: {listed}.")


def _named(asked: str, names: list[str], export: Export) -> list[str]:
    """The questions with that name or title, or else the one that such a column is a part of."""
    bare = _PREFIX.sub("", asked)
    places = columns.find(names, asked) or columns.find(names, bare)
    titled = [name for name in names if export.titles.get(name) == asked]
    holding = [name for name in names if bare.casefold().startswith(f"{name.casefold()}.")]
    return [names[at] for at in places] or titled or sorted(holding, key=len)[-1:]


def _drop_other_than_classes(export: Export) -> None:
    """Drop rankings, and questions of spans or boxes in which only the empty lists are left."""
    for name, answers in list(export.answers.items()):
        if not export.layout.tags and _is_ranking(name, answers):
            export.not_classes[name] = RANKING
            export.left_out[RANKING] += len(answers) * (len(export.answers) == 1)
            del export.answers[name]
        elif name in export.not_classes and not any(answer.choice for answer in answers):
            del export.answers[name]


def _is_ranking(name: str, answers: list[Answer]) -> bool:
    """All the raters of an item list the same things, so that only their order says anything."""
    given = [answer for answer in answers if answer.choice]
    if not given or any(isinstance(x.choice, str) or len(x.choice) < 2 or x.offered for x in given):
        return False
    sets = {(answer.item, frozenset(answer.choice)) for answer in given}
    orders = {(answer.item, answer.choice) for answer in given}
    everywhere = len(sets) > 1 == len({things for _, things in sets})
    clear = len(orders) > len(sets) or everywhere or "rank" in name.lower()
    return clear and len(sets) == len({answer.item for answer in given})


def _no_classes(export: Export, tool: str, names: list[str]) -> InputError:
    where = f" in {quoted(names)}" if names else ""
    left_out = f" It has {_left_out(export)}." if _left_out(export) else ""
    reasons = {export.not_classes[name] for name in names}
    if export.answers:
        left_out = f" Its answers are ones {' or '.join(sorted(reasons))}."
    advice = export.advice or "Export a project in which raters choose among classes."
    if RANKING in reasons:
        advice = (
            "Rankings are for 'dicast rank'. If the order of a list means nothing, give --tags ';' "
            "(tags= in Python)."
        )
    return InputError(
        f"{export.batch.source} is {tool} with no class label{where}, so it holds 0 ratings."
        f"{left_out} {advice}"
    )


def _listed(export: Export, names: list[str], bundles: dict[str, dict[str, str]]) -> str:
    stems = {name: stem for stem, parts in bundles.items() for name in parts}
    entries: dict[str, str] = {}
    for name in names:
        if name in stems and len(names) > 10:
            parts = list(bundles[stems[name]])
            entries[stems[name]] = f"one of {parts[0]!r} and the like, or all {len(parts)} as items"
        else:
            title = f", {quoted([export.titles[name]])}" if export.titles.get(name) else ""
            title += ", the same from all of an item's raters" * (name in export.doubtful)
            entries[name] = counted(len(export.answers[name]), "answer") + title
    shown = [f"{name!r} ({words})" for name, words in entries.items()]
    return ", ".join(shown[:40] + ["..."] * (len(shown) > 40))


def _class_questions(export: Export) -> list[str]:
    """The questions whose answers look like classes, and not like comments."""
    fullest, found = max(map(len, export.answers.values())), []
    for name, answers in export.answers.items():
        texts = [answer.choice for answer in answers if isinstance(answer.choice, str)]
        distinct = len(set(texts))
        wordy = sum(map(len, texts)) > _LONGEST_CLASS * len(texts)
        free = distinct > 0.6 * len(texts) and (distinct > 20 or wordy)
        aside = 2 * len(answers) < fullest or columns.is_called(name, f"{_COMMENTS} {_METADATA}")
        free = free and (wordy or not export.layout.tags)  # few cells of tags are alike
        free = free and not (export.layout.keep.numbers and as_numbers(texts))
        if not (free or name in export.doubtful or (export.untyped and aside)):
            found.append(name)
    return found


def _options(answers: list[Answer], source: str) -> Options:
    """All that was ever selected, if the question is multi-select."""
    selections = [_selected(answer) for answer in answers]
    if not any(answer.offered for answer in answers) and max(map(len, selections)) <= 1:
        return None
    options = tuple(sorted({each for selection in selections for each in selection}))
    tags.check_count(len(answers), sum(len(each.offered or options) for each in answers), source)
    return options


def _selected(answer: Answer) -> tuple[str, ...]:
    return (answer.choice,) if isinstance(answer.choice, str) else answer.choice


def _ratings(answer: Answer, options: Options, export: Export) -> Iterator[tuple[Any, ...]]:
    """Each rating's row, and its `_CELLS`."""
    row, item, rater, _, offered, time = answer
    selected = _selected(answer)
    text = export.texts.get(item) or export.texts.get(item.rpartition(": ")[0], "")
    if options is None:
        yield from ((row, item, rater, label, text, time, None, None) for label in selected)
        return
    for each in dict.fromkeys((*offered, *selected)) if offered else options:
        title = export.option_titles.get(each, each)
        shown = text if title == each else f"[{title}] {text}"
        label = tags.YES if each in selected else tags.NO
        yield row, item and f"{item}: {each}", rater, label, shown, time, item, each


def _controls(
    controls: list[Answer], options: Options, export: Export, rated: set[str], warn: Warn
) -> dict[str, str]:
    truths: dict[str, set[str]] = {}
    for control in controls:
        for _, item, _, label, *_ in _ratings(control, options, export):
            if item in rated:
                truths.setdefault(item, set()).add(label)
    if conflicting := [item for item, labels in truths.items() if len(labels) > 1]:
        warn(
            f"{export.batch.source} gives different true labels to "
            f"{counted(len(conflicting), 'control item')} ({quoted(conflicting)}), which are "
            "not taken as gold."
        )
    return {item: min(labels) for item, labels in truths.items() if len(labels) == 1}


def _left_out(export: Export) -> str:
    return ", ".join(
        f"{counted(count, 'answer')} {reason}"
        if reason.startswith("with")
        else counted(count, f"{reason} answer")
        for reason, count in export.left_out.items()
        if count
    )
