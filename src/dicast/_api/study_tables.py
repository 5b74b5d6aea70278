"""The tables and the summary of a study of raters. docs/studies.md describes them."""

from typing import Any

import numpy as np
import polars as pl

from dicast._analysis.coefficients import self_agreement
from dicast._analysis.findings import Findings
from dicast._api.tables import estimate_columns, names_column, raters_by_name, raters_table
from dicast._data.findings import Interval
from dicast._data.ratings import BaseRatings, Ratings

_VOTERS = 6  # that are named for one answer


def raters(found: Findings) -> pl.DataFrame:
    """raters.csv, with the further columns that the study has."""
    study, by_rater, columns = found.study, found.ratings.by_rater, dict[str, Any]()
    if study.diagnosis is not None:
        for name, estimate in list(study.diagnosis.estimates().items())[:4]:
            columns |= estimate_columns(name, estimate)
    if by_rater.repeated is not None and by_rater.repeated_same is not None:
        share = self_agreement(by_rater.repeated, by_rater.repeated_same)
        columns |= {"repeats": by_rater.repeated, **estimate_columns("self_agreement", share)}
    if study.diagnosis or study.drift or study.tags:
        columns["problem"] = pl.Series(
            map(found.problems.get, range(len(by_rater))), dtype=pl.String
        )
    if not columns:
        return raters_table(found)
    return raters_table(found).hstack(
        pl.DataFrame(columns).fill_nan(None)[raters_by_name(found.ratings)]
    )


def rater_pairs(found: Findings) -> pl.DataFrame | None:
    if (pairs := found.study.kappas) is None:
        return None
    names = names_column(found.ratings.raters)
    columns = {"rater": names[pairs.first], "other": names[pairs.second], "items": pairs.shared}
    columns |= {"agreement": pairs.agreement, **estimate_columns("kappa", pairs.kappa)}
    return pl.DataFrame(columns).fill_nan(None)


def drift(found: Findings) -> pl.DataFrame | None:
    if (drift := found.study.drift) is None:
        return None
    cells = rater, period = np.nonzero(drift.ratings)
    columns: dict[str, Any] = {"rater": names_column(found.ratings.raters)[drift.raters[rater]]}
    columns |= {"period": drift.periods[period], "ratings": drift.ratings[cells]}
    columns |= estimate_columns("accuracy", drift.accuracy(cells))
    return pl.DataFrame(columns | {"changed": drift.changed()[cells]})


def rater_tags(found: Findings) -> pl.DataFrame | None:
    if (tags := found.study.tags) is None:
        return None
    columns: dict[str, Any] = {"rater": names_column(found.ratings.raters)[tags.rater]}
    columns |= {"tag": tags.tag, "ratings": tags.ratings}
    for name in ("sensitivity", "specificity", "correlation"):
        columns |= estimate_columns(name, getattr(tags, name))
    return pl.DataFrame(columns | {"guesses": tags.guesses})


def summary(found: Findings) -> dict[str, Any]:
    study, content = found.study, dict[str, Any]()
    coefficients = {name: each._asdict() for name, each in (found.digest.agreement or {}).items()}
    content["agreement"] = coefficients or None
    if study.diagnosis is not None:
        ends = (float(part[0]) for part in study.diagnosis.estimates()["prevalence"])
        content["prevalence"] = Interval(*ends)._asdict()
    if (drift := study.drift) is not None:
        content["drift"] = [
            {"rater": found.ratings.raters[change.rater], "period": drift.periods[change.first]}
            | {"accuracy": change.inside, "otherwise": change.outside}
            for change in drift.changes
        ]
    return content


def for_review(labels: pl.DataFrame, ratings: BaseRatings) -> pl.DataFrame:
    """The table of labels, with each item's text and votes, and a column for a decision."""
    blank = pl.repeat(None, len(labels), dtype=pl.String, eager=True)
    text, votes = blank, blank
    if ratings.by_item.text:
        text = pl.Series(ratings.by_item.text, dtype=pl.String)[ratings.appearance]
    if isinstance(ratings, Ratings):
        classes, names = (
            pl.Series(map(str, x), dtype=pl.String) for x in (ratings.classes, ratings.raters)
        )
        rows = {
            "item": ratings.item,
            "answer": classes[ratings.answer],
            "rater": names[ratings.rater],
        }
        voters = pl.col("rater").head(_VOTERS).str.join(", ")
        by_answer = pl.DataFrame(rows).group_by("item", "answer").agg(voters, count=pl.len())
        more = pl.when(pl.col("count") > _VOTERS).then(pl.lit(", ...")).otherwise(pl.lit(""))
        words = pl.format("{}: {} ({}{})", "answer", "count", "rater", more)
        by_item = by_answer.sort("item", -pl.col("count").cast(int), "answer").group_by("item")
        joined = by_item.agg(votes=words.str.join("; "))
        votes = blank.clone().scatter(*joined.sort("item"))[ratings.appearance]
    return labels.with_columns(text=text, votes=votes, decision=blank)
