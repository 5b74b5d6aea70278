"""Text to and from the terminal."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dicast.errors import InputError, counted, quoted

_SURE = 0.95
_FEATURES_SHOWN = 8


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Settings from NAME=VALUE, where a value that reads as JSON is taken as such."""
    settings = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
        for convert in (json.loads, float, str):
            try:
                settings[name.replace("-", "_")] = convert(value)
                break
            except ValueError:
                continue
    return settings


def describe_fit(summary: Mapping[str, Any], confidence: Any, folder: Path | None) -> str:
    counts = summary["counts"]
    sure = int((confidence >= _SURE).sum())
    lines = [
        f"{summary['model']}: {counted(counts['ratings'], 'rating')} of "
        f"{counted(counts['items'], 'item')} by {counted(counts['raters'], 'rater')}, "
        f"in {counted(counts['classes'], 'class')}.",
        f"{counted(sure, 'label')} with a confidence of {_SURE:.0%} or more, "
        f"{counts['items'] - sure:,} with less.",
    ]
    if (features := summary.get("latent_features")) is not None:
        lines.append(f"{counted(len(features), 'latent feature')}{':' if features else '.'}")
        lines += [_describe_feature(feature) for feature in features[:_FEATURES_SHOWN]]
    if folder is not None:
        lines.append(f"Results are in {folder}")
    return "\n".join(lines)


def _describe_feature(feature: Mapping[str, Any]) -> str:
    confusion, rater = feature["confusions"][0], feature["raters"][0]
    return (
        f"  {feature['name']} ({feature['sign']}), on {feature['share']:.1%} of items: "
        f"accuracy {100 * feature['effect']:+.0f} points, most for {quoted([rater['rater']])}; "
        f"{quoted([confusion['true']])} taken for {quoted([confusion['answer']])} "
        f"{100 * confusion['effect']:+.0f} points"
    )
