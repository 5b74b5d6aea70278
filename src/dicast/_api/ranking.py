"""`dicast.rank`: reads pairwise comparisons, and fits them."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
from threadpoolctl import threadpool_limits

from dicast._api.inputs import Inputs
from dicast._api.rank_result import RankResult
from dicast._data.comparisons import Comparisons
from dicast._engine.run import Run
from dicast._io.coding.comparisons import attach_gold_verdicts, code_comparisons
from dicast._io.coding.ratings import release_memory
from dicast._io.formats import frames
from dicast._io.options import Layout, option
from dicast._io.pairs.tables import PairOptions, read_pair_table
from dicast._io.stored_comparisons import COMPARISONS, StoredComparisons
from dicast._io.stored_parts import FitInfo
from dicast._utils.errors import DeferredWarnings, InputError, counted, quoted
from dicast.models._comparisons.fitting import effort, fit_comparisons

_LAYOUT = {
    "item",
    "rater",
    "label",
    "question",
    "sheet",
    "missing",
    "header",
    "gold_label",
    "encoding",
}


def rank(
    pairs: Any,
    *,
    gold: Any = None,
    control: str | Sequence[str] | None = None,
    left: str | None = None,
    right: str | None = None,
    seed: int = 0,
    chains: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    progress: bool = True,
    **layout: Any,
) -> RankResult:
    """Rank contestants from verdicts on pairs of them. See docs/ranking.md.

    Args:
        pairs: A table with `left`, `right` and `label`, with `model_a`, `model_b` and `winner`,
            with `winner` and `loser`, or with rankings of several. It may have an item and a rater
            column, and may be a path, a list of paths, a frame or a list of records.
        gold: People's verdicts on a random sample of the items: a table like `pairs`, one with an
            item and a winner, or a mapping from item to winner.
        control: Numbers whose effect is to be left out of the scores. Each is a name such as
            "length", for the columns `length_left` and `length_right`, or two columns as "A,B".
        left: The column of the contestant who was shown first, if it is not detected.
        right: That of the other.
        seed: The same seed gives the same result, on any number of threads.
        chains: The number of chains. The default is four, and two for very many verdicts.
        sweeps: The length of each chain, warm-up included. The default is 100 to 500.
        threads: The most threads to use. The default is one for each core.
        progress: Whether to say on standard error how the input was read, and how far work is.
        **layout: `item`, `rater`, `label`, `question`, `sheet`, `missing`, `header`, `gold_label`
            and `encoding`, as for `fit`.

    Returns:
        A `RankResult`. Its tables are pandas frames if `pairs` is one, and else Polars frames.

    Raises:
        dicast.InputError: The data or a setting cannot be used.

    Example:
        >>> import dicast
        >>> games = [{"winner": a, "loser": b} for a, b in ["ab", "bc", "ac"] * 4 + ["ca"]]
        >>> dicast.rank(games, progress=False).ranking["contestant"].to_list()
        ['a', 'b', 'c']
    """
    where, run = Layout.of(layout), Run(seed, chains, sweeps, threads, progress)
    if unused := sorted(name for name in layout.keys() - _LAYOUT if layout[name] is not None):
        raise InputError(f"{option(unused[0])} does not apply to comparisons. Leave it out.")
    names = [control] if isinstance(control, str) else list(dict.fromkeys(control or ()))
    options = PairOptions(left, right, names)
    with DeferredWarnings() as warnings:
        table = read_pair_table(pairs, where, options, warnings.append, rated=True)
        data = code_comparisons(table, warnings.append)
        description = Inputs(pairs).announce(table, progress=progress)
        del table
        release_memory(len(data))
        if isinstance(gold, Mapping) or nw.dependencies.is_pandas_series(gold):
            data = attach_gold_verdicts(data, frames.read_mapping(gold), warnings.append)
        elif gold is not None:
            own = Layout(item=where.item, gold_label=where.gold_label, encoding=where.encoding)
            known = read_pair_table(
                gold, own, PairOptions(left, right), warnings.append, rated=False
            )
            data = attach_gold_verdicts(data, known, warnings.append)
        warnings += _unconnected(data)
    with warnings, threadpool_limits(1, "blas"):
        posterior = fit_comparisons(data, run)
        warnings += [*posterior.warnings, *posterior.convergence.warnings]
    about = FitInfo(
        model=COMPARISONS,
        settings={},
        seed=int(seed),
        sweeps=int(effort(data, run)[1]),
        repeats=None,
        input=description,
        warnings=list(warnings),
    )
    pandas = nw.dependencies.is_pandas_dataframe(pairs)
    return RankResult(StoredComparisons(data, posterior, about), pandas=pandas)


def _unconnected(data: Comparisons) -> list[str]:
    apart = [name for name, at in zip(data.contestants, data.component, strict=True) if at]
    if not apart:
        return []
    main = (name for name, at in zip(data.contestants, data.component, strict=True) if not at)
    return [
        f"No chain of comparisons connects {counted(len(apart), 'contestant')} "
        f"({quoted(apart, 10)}) with the others ({quoted(main, 3)}). Each of the "
        f"{int(data.component.max()) + 1:,} connected sets is ranked on its own, and the column "
        "'component' says which. Compare across them to get one ranking."
    ]
