"""Plans which ratings and which gold labels to get next."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.random import Generator

from dicast._analysis.acquisition import CandidatePool, Gains, choose
from dicast._analysis.forecast import Forecast
from dicast._analysis.shortlist import SPARE, are_disputed, promising_items
from dicast._api.decisions import Plan, PlanOptions
from dicast._api.tables import names_column
from dicast._data.columns import UNKNOWN, Name
from dicast._data.posterior import Posterior
from dicast._data.ratings import BaseRatings, PartitionedRatings, Ratings
from dicast._data.sharded import require_all
from dicast._engine.run import Run
from dicast._io import matching
from dicast._io.storage import StoredFit
from dicast._io.tables import Warn
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, counted, quoted, require_whole
from dicast.models.auto.screening import RaterMap, screen
from dicast.models.auto.storage import stored_raters

_ENOUGH_GOLD, _MOST_GOLD = 100, 0.2  # random gold to aim at: items, and a share of all
_STREAM = 100  # a key apart from those of a fit's streams, which may have the same seed
_SCREENING, _TIES, _SAMPLE = range(3)


def plan(fit: StoredFit, options: PlanOptions, warn: Warn) -> Plan:
    """Choose ratings by their expected gain, and items to find gold labels for."""
    whole, posterior = require_all(fit.ratings, "Planning what to ask for next"), fit.posterior
    count, run = options.ratings, Run(options.seed)
    require_whole("count", count, 0)
    if (per_rater := options.per_rater) is not None:
        require_whole("per_rater", per_rater, 1)
    require_whole("disputed", options.disputed, 0)
    sample = _random_sample(whole, options.random_gold, run.stream(_STREAM, _SAMPLE))
    available, names = _available(whole, options.raters, warn)
    rater_map = rater_map_of(whole, posterior, run.stream(_STREAM, _SCREENING))
    labels, rng = posterior.labels, run.stream(_STREAM, _TIES)
    forecast = Forecast.of(whole, labels)
    pool = CandidatePool.of(whole, rater_map, forecast, available, rng)
    if isinstance(whole, Ratings):
        ratings = whole
    else:
        wanted = count + options.disputed + len(sample)
        kept = np.union1d(promising_items(whole, labels, forecast, pool, wanted), sample)
        ratings, labels = whole.take_items(kept), labels.take(kept)
        sample = kept.searchsorted(sample)
        pool = pool.without(ratings.item, ratings.rater)
    gains = Gains(ratings, labels, forecast=forecast)
    if options.raters is not None and len(useless := np.setdiff1d(available, pool.raters)):
        warn(
            f"Left out {counted(len(useless), 'rater')} for copying another, always giving one "
            f"answer or doing no better than chance: {quoted(names[rater] for rater in useless)}."
        )
    selected = choose(ratings, gains, pool, count, per_rater, rng, whole.per_rater)
    if len(selected.item) < count:
        cause = "No rater, or family, is asked for an item that they rated or that has gold."
        if not len(pool.raters):
            cause = "None of the raters is worth asking."
        elif per_rater and np.bincount(selected.rater, minlength=1).max() == per_rater:
            cause = f"The limit is {counted(per_rater, 'rating')} for each rater. {cause}"
        warn(
            f"Only {counted(len(selected.item), 'rating')} can be asked for, not {count:,}. "
            f"{cause} The list of available raters may name new ones."
        )
    left = gains.risk - np.bincount(selected.item, selected.gain, len(gains.risk))
    items = names_column(ratings.items)
    table = {
        "item": items.gather(selected.item),
        "rater": names_column(names).gather(selected.rater),
        "gain": selected.gain,
    }
    disputed = _disputed(ratings, left, sample, rng)[: options.disputed]
    classes = names_column(ratings.classes).extend_constant(None, 1)
    label = np.where(ratings.gold == UNKNOWN, len(ratings.classes), ratings.gold)
    to_label = pl.DataFrame({"item": items, "label": classes.gather(label)})
    return Plan(pl.DataFrame(table), to_label[sample], to_label[disputed])


def rater_map_of(ratings: PartitionedRatings, posterior: Posterior, rng: Generator) -> RaterMap:
    """Copies and constant raters as the fit flagged them, or else as the default model would."""
    if posterior.findings.flagged_raters is not None:
        return stored_raters(posterior.parameters)[0]
    return screen(ratings, rng).rater_map


def _available(
    ratings: BaseRatings, listed: Iterable[Name] | None, warn: Warn
) -> tuple[Integers, list[Name]]:
    """The codes of the `listed` raters, and the names of all codes, with unseen raters last."""
    known = list(ratings.raters)
    if listed is None:
        return np.arange(len(known)), known
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise InputError(f"raters must be a list of raters' names, not {listed!r}.")
    wanted = list(listed)
    if not wanted or not all(name is not None and str(name).strip() for name in wanted):
        raise InputError("The list of raters is empty or has a blank. Name those who can be asked.")
    codes = matching.find_ids(map(str, wanted), known)
    unseen = {str(name): name for name, code in zip(wanted, codes, strict=True) if code < 0}
    _, spelled = matching.code_ids(pl.Series(list(unseen), dtype=pl.String))
    if spelled:
        warn(
            f"The fit has not seen {counted(len(spelled), 'rater')} ({quoted(spelled)}), and takes "
            f"such raters to be average. It knows {quoted(known, 3)}."
        )
    names = known + [unseen[text] for text in spelled]
    if any(type(name) is not type(known[0]) for name in names[len(known) :]):
        names = [str(name) for name in names]
    return np.append(np.unique(codes[codes >= 0]), np.arange(len(known), len(names))), names


def _random_sample(ratings: BaseRatings, size: int | None, rng: Generator) -> Integers:
    """Items that make a simple random sample of all, together with the random gold there is.

    They are in random order, so the first few are a random sample too. Items with selected gold
    can be drawn: without them the sample would be too easy.
    """
    items, have = len(ratings.items), ratings.random_gold
    if size is None:
        size = max(min(_ENOUGH_GOLD, int(_MOST_GOLD * items)) - len(have), 0)
    require_whole("random_gold", size, 0)
    if isinstance(ratings, Ratings) or items <= SPARE:
        order = rng.permutation(items)
    else:
        order = rng.choice(items, min(size + len(have), items), replace=False)
    return order[~np.isin(order, have)][:size]


def _disputed(ratings: Ratings, risk: Floats, sample: Integers, rng: Generator) -> Integers:
    """The items on which ratings differ, the highest `risk` first, but no gold and no `sample`."""
    split = are_disputed(ratings)
    split[sample] = False
    items = rng.permutation(np.flatnonzero(split))
    return items[np.argsort(-risk[items], kind="stable")]
