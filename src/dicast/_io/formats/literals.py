"""Decodes the lists and objects in a table's cells, as JSON, Python or NumPy print them."""

import ast
import json
import re
from typing import Any

import numpy as np

from dicast._io.formats.records import DECODER

_TOKEN = re.compile(
    r"""(?P<skipped>[\s,]+|array\(|dtype=[^)]*\)|\))|(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|(?P<number>-?\d+\.?\d*)|(?P<word>None|nan|True|False)|(?P<mark>[][{}:])|.",
    re.DOTALL,
)
_WORDS = {"None": "null", "nan": "null", "True": "true", "False": "false"}


def parsed(value: Any) -> Any:
    """The list or the object that a text holds. Any other value comes back as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        for as_json in (str, _as_json):
            try:
                return DECODER.decode(as_json(value))
            except (ValueError, SyntaxError, RecursionError):
                continue
    return value.tolist() if isinstance(value, np.ndarray) else value


def _as_json(text: str) -> str:
    """NumPy prints no commas, so Python's own parser would join ['a' 'b'] into one word."""
    parts: list[str] = []
    for token in _TOKEN.finditer(text):
        part = token[0]
        match token.lastgroup:
            case None:
                raise ValueError("This is no part of a list or an object.")
            case "skipped":
                continue
            case "text":
                part = json.dumps(ast.literal_eval(part))
            case "number":
                part = part.removesuffix(".")
        if parts and parts[-1] not in ("[", "{", ":") and part not in ("]", "}", ":"):
            parts.append(",")
        parts.append(_WORDS.get(part, part))
    return "".join(parts)
