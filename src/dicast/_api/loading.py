"""`load`, which opens a stored fit of any kind."""

import os
from pathlib import Path
from typing import Any

from dicast._api.folders import FIT_FILE
from dicast._api.rank_result import RankResult
from dicast._api.result import Result
from dicast._api.score_result import ScoreResult
from dicast._io import storage
from dicast._io.stored_comparisons import COMPARISONS, StoredComparisons
from dicast._io.stored_parts import KIND
from dicast._io.stored_scores import SCORES, StoredScores
from dicast._utils.errors import InputError


def load(path: str | os.PathLike[str]) -> Any:
    """Open a stored fit. Opening runs no code from the file.

    Args:
        path: A `fit.nc`, or the folder that holds one.

    Returns:
        The result of `fit`, `score` or `rank`, with Polars frames.

    Example:
        >>> import dicast
        >>> dicast.fit([[0, 0, 1], [1, 1, 1]], model="majority").save("fit.nc")
        >>> dicast.load("fit.nc")
        <dicast.Result: majority, 2 items, 3 raters, 2 classes>
    """
    path = Path(path).expanduser()
    path = path / FIT_FILE if path.is_dir() else path
    with storage.opened(path) as file:
        if (kind := file.attrs.get(KIND)) is None:
            return Result(storage.read_contents(file, path.parent))
        return _READERS[kind](file)


_READERS: dict[str, Any] = {
    SCORES: lambda file: ScoreResult(StoredScores.read(file)),
    COMPARISONS: lambda file: RankResult(StoredComparisons.read(file)),
}


def of_classes(result: object, purpose: str) -> Result:
    """Refuse a result of `score` or `rank`."""
    if not isinstance(result, Result):
        raise InputError(
            f"{purpose} needs a fit of classes, which 'dicast fit' makes, and this is a fit of "
            "scores or comparisons. Run that command again on all the data."
        )
    return result
