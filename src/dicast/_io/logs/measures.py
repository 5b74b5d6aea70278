"""Chooses the scores that answer one question."""

from collections.abc import Callable, Sequence

from dicast._io.columns import fits_pattern
from dicast._io.logs.promptfoo import OVERALL
from dicast._io.logs.runs import Key
from dicast._io.options import Layout, listed, option
from dicast._utils.errors import InputError, quoted


def choose(keys: Sequence[Key], layout: Layout, source: str) -> list[Key]:
    """Those that the user names, or else all if they measure one thing."""
    chosen = list(keys)
    asked = {"question": layout.question or layout.label, "raters": layout.raters}
    for name, field in (("question", "measure"), ("raters", "rater")):
        if (patterns := asked[name]) is None:
            continue
        known = list(dict.fromkeys(getattr(key, field) for key in chosen))
        if not (wanted := _matching(known, patterns)):
            raise InputError(
                f"{source} has no scores for {patterns!r}, which {option(name)} asks for. "
                f"{_listing(chosen)}."
            )
        chosen = [key for key in chosen if getattr(key, field) in wanted]
    # A test's overall result is made of its assertions', so it is no further opinion.
    chosen = [key for key in chosen if key != OVERALL] or chosen
    if len({key.measure for key in chosen}) > 1 and not any(asked.values()):
        raise InputError(
            f"{source} has scores that may measure different things. {_listing(keys)}. Choose a "
            f"question with {option('question')}, or name the raters that do answer the same one "
            f"with {option('raters')}."
        )
    return chosen


def _matching(names: Sequence[str], patterns: str) -> set[str]:
    """Empty if a pattern matches nothing. Either part of SCORER:JUDGE stands for the whole."""
    ways: list[Callable[[str, str], bool]] = [
        str.__eq__,
        lambda name, pattern: any(
            fits_pattern(part.casefold(), pattern.casefold())
            for part in (name, *name.split(":", 1))
        ),
    ]
    found: set[str] = set()
    for pattern in [patterns] if patterns in names else listed(patterns) if patterns else []:
        matches = ({name for name in names if fits(name, pattern)} for fits in ways)
        if not (own := next(filter(None, matches), None)):
            return set()
        found |= own
    return found


def _listing(keys: Sequence[Key]) -> str:
    raters: dict[str, list[str]] = {}
    for rater, measure in keys:
        raters.setdefault(measure, []).append(rater)
    shown = [
        quoted([measure]) + ("" if own == [measure] else f" (rated by {quoted(own)})")
        for measure, own in raters.items()
    ]
    return f"Its questions are {', '.join(shown[:20])}{', ...' if shown[20:] else ''}"
