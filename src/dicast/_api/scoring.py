"""`dicast.score`: reads answers that are numbers, and fits them."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
from threadpoolctl import threadpool_limits

from dicast._api.groups import check_groups
from dicast._api.inputs import Inputs
from dicast._api.score_result import ScoreResult
from dicast._engine.run import Run
from dicast._io.coding.attach import Families, attach_families
from dicast._io.coding.gold import known_labels
from dicast._io.coding.scores import attach_gold_scores, code_scores
from dicast._io.detect import read_rating_table
from dicast._io.options import Layout, Repeats
from dicast._io.stored_parts import FitInfo
from dicast._io.stored_scores import SCORES, StoredScores
from dicast._utils.errors import DeferredWarnings
from dicast.models._scores.fitting import fit_scores


def score(
    ratings: Any,
    *,
    gold: Any = None,
    group: str | Sequence[str] | None = None,
    item_table: Any = None,
    families: Families | None = None,
    repeats: Repeats | None = None,
    seed: int = 0,
    progress: bool = True,
    **layout: Any,
) -> ScoreResult:
    """Infer each item's score, and each rater's offset, slope and noise. See docs/scores.md.

    Args:
        ratings: Numbers, in any form that `fit` takes for labels.
        gold: The true scores of a random sample of the items, in any form that `fit` takes. The
            result is then on their scale.
        group: As for `fit`. The result then has each group's mean score.
        item_table: As for `fit`.
        families: As for `fit`.
        repeats: As for `fit`. The scores that one rater gives one item together count as one.
        seed: The same seed gives the same result.
        progress: Whether to say on standard error how the input was read, and how far work is.
        **layout: As for `fit`. `label` names the column of scores.

    Returns:
        A `ScoreResult`. Its tables are pandas frames if `ratings` is one, and else Polars frames.

    Raises:
        dicast.InputError: The data or a setting cannot be used.

    Example:
        >>> import dicast
        >>> result = dicast.score([[7, 8, 9], [2, 3, 4], [5, 6, 7]], progress=False)
        >>> result.scores["score"].round().to_list()
        [8.0, 3.0, 6.0]
    """
    inputs = Inputs(ratings, Layout.of(layout), repeats=repeats, item_table=item_table, group=group)
    run = Run(seed=seed, progress=progress)
    with DeferredWarnings() as warnings:
        warn = warnings.append
        table = read_rating_table(ratings, inputs.keeping(numbers=True), None, warn)
        scores = inputs.with_items(code_scores(table, warn, repeats), table, warn)
        if gold is not None:
            known = known_labels(gold, inputs.layout, table.item_column, warn)
            scores = attach_gold_scores(scores, known, warn)
        if families is not None:
            scores = attach_families(scores, families)
        description = inputs.announce(table, progress=progress)
        warnings += check_groups(scores, 1, scores.random_gold)
    del table
    with warnings, threadpool_limits(1, "blas"):
        posterior = fit_scores(scores, run)
        warnings += posterior.warnings
    about = FitInfo(
        model=SCORES,
        settings={},
        seed=int(seed),
        repeats=repeats,
        input=description,
        warnings=list(warnings),
    )
    pandas = nw.dependencies.is_pandas_dataframe(ratings)
    return ScoreResult(StoredScores(scores, posterior, about), pandas=pandas)
