"""Turns the scores of several raters into labels that are spelled alike, or into numbers."""

import math
from collections.abc import Collection, Mapping, Sequence

from dicast._data.columns import Name
from dicast._io.options import option
from dicast._utils.errors import InputError, quoted

Values = Mapping[str, Collection[str]]
"""The different scores of each rater."""

_VERDICTS = {1.0: "pass", 0.5: "partial", 0.0: "fail"}
_SPELLINGS = [
    {"pass": 1.0, "partial": 0.5, "fail": 0.0},
    {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0},  # Inspect's, where N is no answer
    {"true": 1.0, "false": 0.0},
    {"yes": 1.0, "partial": 0.5, "no": 0.0},
    {"correct": 1.0, "partial": 0.5, "incorrect": 0.0},
    {"passed": 1.0, "failed": 0.0},
]
_MOST_GRADES = 20


def _word(label: str) -> str:
    return label.casefold().removesuffix(".")


def _number(label: str) -> float | None:
    try:
        return number if math.isfinite(number := float(label)) else None
    except ValueError:
        return None


def _meanings(labels: Collection[str]) -> dict[str, float]:
    """The labels that stand for a number. Among other letters, C is only a letter."""
    lettered = any(
        len(word) == 1 and word.isalpha() and word not in "cpin" for word in map(_word, labels)
    )
    words = {
        word: value
        for spelling in _SPELLINGS
        for word, value in spelling.items()
        if len(word) > 1 or not lettered
    }
    found = {label: words.get(_word(label), _number(label)) for label in labels}
    return {label: value for label, value in found.items() if value is not None}


def _text(number: float) -> str:
    return repr(number).removesuffix(".0")


def as_numbers(values: Values, source: str) -> dict[str, str]:
    """For each score, its number as text."""
    meanings = _meanings({label for own in values.values() for label in own})
    for rater, own in values.items():
        if words := sorted(set(own) - meanings.keys()):
            raise InputError(
                f"{source} has scores from {rater!r} that are not numbers: {quoted(words)}. Fit "
                f"them as classes with `dicast fit`, or leave them out with {option('missing')}."
            )
    return {label: _text(value) for label, value in meanings.items()}


def as_classes(
    values: Values, declared: Sequence[Name] | None, source: str, *, verdicts: bool
) -> dict[str, str]:
    """For each score that is to be spelled another way, its class.

    Unless the scores are known to be `verdicts`, a spelling that all raters share is kept.
    """
    labels = {label for own in values.values() for label in own}
    meanings = _meanings(labels)
    if declared is not None:
        names = [str(name) for name in reversed(declared)]  # the first of equals wins
        classes = {value: name for name, value in _meanings(names).items()}
        kept = set(map(_word, names))
        return {
            label: classes.get(value, label)
            for label, value in meanings.items()
            if _word(label) not in kept
        }
    if grades := set(meanings.values()) - _VERDICTS.keys():
        _check_grades(values, meanings, grades, source)
        return {label: _text(value) for label, value in meanings.items()}
    words = set(map(_word, meanings))
    alike = any(words <= each.keys() for each in _SPELLINGS) or None not in map(_number, meanings)
    if alike and not verdicts:
        return {}
    return {label: _VERDICTS[value] for label, value in meanings.items()}


def _check_grades(
    values: Values, meanings: Mapping[str, float], grades: set[float], source: str
) -> None:
    continuous = len(grades) > _MOST_GRADES or not all(grade.is_integer() for grade in grades)
    graders = [
        rater for rater, own in values.items() if any(meanings.get(x) in grades for x in own)
    ]
    if continuous:
        shown = quoted(map(_text, sorted(grades, key=lambda each: (each.is_integer(), each))), 3)
        raise InputError(
            f"{source} has scores on a continuous scale, such as {shown}, from {quoted(graders)}. "
            f"Use `dicast score` for them, or choose others with {option('question')}. If they "
            "are a few grades, declare the classes."
        )
    worded = {label for label in meanings if _number(label) is None}
    if others := [rater for rater, own in values.items() if not worded.isdisjoint(own)]:
        raise InputError(
            f"{source} has grades from {quoted(graders)}, but pass or fail from {quoted(others)}. "
            f"Use `dicast score`, which allows for each rater's scale, choose raters of one "
            f"scale with {option('raters')}, or drop stray replies with {option('missing')}."
        )
