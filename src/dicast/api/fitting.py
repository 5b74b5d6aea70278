"""The main job: from ratings to a `Result`."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw

from dicast._version import VERSION
from dicast.api.notices import Notices
from dicast.api.result import Result
from dicast.engine.run import Run
from dicast.io.read import Repeats, read_with_gold
from dicast.models.base import Model
from dicast.models.fitting import fit_model, nothing_to_compare
from dicast.models.registry import make_model
from dicast.ratings import Name
from dicast.storage import StoredFit


def fit(
    ratings: Any,
    *,
    model: str | Model = "auto",
    gold: Any = None,
    classes: Sequence[Name] | None = None,
    repeats: Repeats | None = None,
    seed: int = 0,
    chains: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Result:
    """Infer each item's label and each rater's accuracy.

    Args:
        ratings: The path of a CSV file or a pandas or Polars frame, with a row for each rating and
            the columns item, rater and label; or an items x raters array, in which NaN, None or a
            mask means no rating.
        model: A model's name, or one of `dicast.models` with settings of your own.
        gold: Labels that are known to be true: a path or a frame with an item column and a label
            column, or a mapping from item to label.
        classes: All the classes, unused ones too, in the order that the output is to have.
        repeats: What a rater's repeated ratings of an item mean. "dedupe" counts each different
            answer once, "keep" counts them all, and "first" and "last" count that one only. The
            default is "dedupe" with a warning.
        seed: The same seed gives the same result, on any number of threads.
        chains: The number of chains, or of restarts. The default is the model's.
        sweeps: The length of each chain, warm-up included, or the most iterations. The default is
            the model's.
        threads: The most threads to use. The default is one for each core.
        progress: Whether long work shows its progress on standard error.

    Raises:
        dicast.InputError: The data or a setting cannot be used.
    """
    chosen, run = make_model(model), Run(seed, chains, sweeps, threads, progress)
    with Notices() as notices:
        coded = read_with_gold(ratings, gold, notices.add, classes, repeats)
        if unchecked := nothing_to_compare(coded):
            notices.add(unchecked)
    with notices:
        posterior = fit_model(chosen, coded, run)
        if posterior.convergence is not None:
            notices.messages += posterior.convergence.warnings
    about = {
        "dicast_version": VERSION,
        "model": chosen.name,
        "settings": chosen.settings(),
        "seed": int(seed),
        "sweeps": chosen.sweeps(run),
        "repeats": repeats,
        "warnings": notices.messages,
    }
    pandas = nw.dependencies.is_pandas_dataframe(ratings)
    return Result(StoredFit(coded, posterior, about), pandas=pandas)
