"""What the commands print."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dicast._utils.errors import counted, quoted
from dicast._utils.percent import percent, percent_range
from dicast.cli.boards import aligned, describe_standings, wrap

if TYPE_CHECKING:
    from dicast._api.decisions import Abstention, Plan
    from dicast._data.report import Standings, Verdict

_MOST_SHOWN, _MOST_NAMED = 8, 10
_FLAGS = {
    "constant": "Ignored, for always giving one answer",
    "inverted": "Read the other way round, for swapping the classes",
}


def warn(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def describe_fit(
    summary: Mapping[str, Any], verdict: "Verdict", standings: "Standings | None"
) -> list[str]:
    counts = summary["counts"]
    cards = [
        f"Settled: {counted(verdict.settled, 'item')}. {verdict.on_settled}",
        f"Need a look: {counted(verdict.doubtful, 'item')}. {verdict.on_doubtful}",
        f"Problem raters: {verdict.problems or 'none'}. {' '.join(verdict.on_raters)}",
        f"Can the fit be trusted? {verdict.trust}. {' '.join(verdict.on_trust)}",
    ]
    if verdict.advice:
        cards.append(f"What would help: {' '.join(verdict.advice)}")
    lines = [
        f"{summary['model']}: {counted(counts['ratings'], 'rating')} of "
        f"{counted(counts['items'], 'item')} by {counted(counts['raters'], 'rater')}, "
        f"in {counted(counts['classes'], 'class')}.",
        "",
        *(describe_standings(standings) if standings else ()),
        *(wrap(card, subsequent_indent="  ") for card in cards),
        "",
    ]
    if len(shares := summary["class_shares"]) <= _MOST_SHOWN:
        each = (
            f"{quoted([row['class']])}: "
            f"{percent_range(row['share'], row['share_low'], row['share_high'])}"
            for row in shares
        )
        lines.append(f"Class shares: {', '.join(each)}.")
    if found := summary.get("prevalence"):
        lines.append(
            f"The prevalence of {quoted([summary['positive']])} is {percent_range(**found)}."
        )
    if found := summary.get("agreement"):
        names = "Krippendorff's alpha", "Fleiss' kappa", "Gwet's AC1"
        each = (
            "{} {:.2f} ({:.2f} to {:.2f})".format(x, *y.values())
            for x, y in zip(names, found.values(), strict=True)
        )
        lines.append(wrap(f"Agreement: {', '.join(each)}."))
    if found := summary.get("dependence"):
        lines.append(
            f"An item's {found['raters_per_item']:.1f} ratings are worth "
            f"{found['effective_raters']:.1f} independent ones."
        )
    if found := summary.get("features"):
        lines.append(
            f"The features alone give {percent(found['agreement'])} of the rated items their "
            f"label, and the commonest class {percent(found['baseline'])}."
        )
        if found["unrated"]:
            lines.append(
                f"They label {counted(found['unrated'], 'unrated item')}, with a mean confidence "
                f"of {percent(found['unrated_confidence'])}."
            )
    for flag, what in _FLAGS.items():
        if named_raters := [
            e["rater"] for e in summary.get("flagged_raters", []) if e["flag"] == flag
        ]:
            lines.append(f"{what}: {quoted(named_raters)}.")
    if (features := summary.get("latent_features")) is not None:
        lines.append(f"{counted(len(features), 'latent feature')}{':' if features else '.'}")
        lines += [_describe_feature(feature) for feature in features[:_MOST_SHOWN]]
    for pair in summary.get("interactions", [])[:_MOST_SHOWN]:
        lines.append(f"  {' with '.join(pair['features'])}: {_interval(pair, 'interaction')}")
    if clusters := summary.get("clusters"):
        lines.append(f"{counted(len(clusters), 'cluster')} of raters:")
        lines += [
            f"  {counted(len(cluster['raters']), 'rater')}, "
            f"accuracy {percent(cluster['accuracy'])}: {quoted(cluster['raters'])}"
            for cluster in clusters[:_MOST_SHOWN]
        ]
    if couplings := summary.get("couplings"):
        strongest = couplings[0]
        lines.append(
            f"The most dependent raters are {quoted(strongest['raters'])}: "
            f"{_interval(strongest, 'coupling')}"
        )
    return lines


def _describe_feature(feature: Mapping[str, Any]) -> str:
    confusion, rater = feature["confusions"][0], feature["raters"][0]
    others = [row for row in feature["goes_with"] or () if row["correlation"] > 0]
    goes_with = "".join(
        f"; goes with {quoted([row['column']])} "
        + ("being high" if row["value"] is None else quoted([row["value"]]))
        for row in others[:1]
    )
    return (
        f"  {feature['name']} ({feature['sign']}), on {feature['share']:.1%} of items: "
        f"accuracy {100 * feature['effect']:+.0f} points, most for {quoted([rater['rater']])}; "
        f"{quoted([confusion['true']])} taken for {quoted([confusion['answer']])} "
        f"{100 * confusion['effect']:+.0f} points{goes_with}"
    )


def _interval(found: Mapping[str, Any], name: str) -> str:
    return f"{name} {found[name]:+.2f} ({found['low']:+.2f} to {found['high']:+.2f})"


def describe_comparison(rows: Sequence[Mapping[str, Any]]) -> str:
    scores = [name for name in rows[0] if f"{name}_se" in rows[0]]
    titles = [name.removeprefix("held_out_").replace("_", " ") for name in scores]
    table = [["rank", "model", *titles, "seconds", "converged"]]
    table += [
        [
            str(row["rank"]),
            row["model"],
            *(f"{row[name]:.3f} ({row[f'{name}_se']:.3f})" for name in scores),
            f"{row['seconds']:.2f}",
            "yes" if row["converged"] else "no",
        ]
        for row in rows
    ]
    lines = aligned(table)
    notes = [
        "In brackets are standard errors. Behind is the gap to the first model in the score that",
        "ranks them; one under two standard errors may be chance. Seconds are for one fit.",
    ]
    if "accuracy" not in scores:
        notes += [
            "Without a truth, these are scores of forecasts of held-out ratings. A model that",
            "forecasts raters well need not label well: give --truth for some items if you can.",
        ]
    return "\n".join([*lines, "", *notes])


def describe_abstention(split: "Abstention", accuracy: float, *, on_gold: bool) -> str:
    """`on_gold` says that the realised accuracy is that on the fit's own gold."""
    lines = [f"Accept {counted(len(split.accepted), 'label')}, and review {len(split.review):,}."]
    wanted = f"{100 * accuracy:g}%"
    if split.gold_needed is not None:
        lines.append(
            f"There is too little gold to promise {wanted}, so only the gold is accepted. That "
            f"takes at least {counted(split.gold_needed, 'random gold item')} with no mistake "
            "among them, and usually several times as many. 'dicast next' says which to label."
        )
    elif split.promised is None and not len(split.review):
        lines.append("Every item has a gold label.")
    elif split.promised is None and split.guaranteed:
        lines.append(
            f"The gold does not show {wanted} even for the surest labels, so only the gold is "
            "accepted. Ask for a lower accuracy, or add random gold."
        )
    elif split.promised is None:
        lines.append("Apart from any gold, no label is sure enough for that accuracy.")
    elif split.guaranteed:
        lines.append(
            f"Promised accuracy: at least {wanted}. Such a promise is kept in 90% of random draws "
            "of the gold."
        )
    else:
        lines.append(
            f"Expected accuracy: {_tenths(split.promised)}. That is only an expectation, and may "
            "be far off. A promise needs random gold that the fit can leave out."
        )
    if split.promised is not None and split.realised is not None:
        items = counted(split.checked, "gold item" if on_gold else "item")
        which = "that also set the threshold" if on_gold else "with a known label"
        lines.append(f"Realised: {_tenths(split.realised)}, on {items} {which}.")
    return "\n".join(map(wrap, lines))


def _tenths(share: float) -> str:
    return f"{share:.1%}" if 0.001 < share < 0.999 else percent(share)


def describe_plan(plan: "Plan", forecast: str, out: Path | None) -> str:
    lines = []
    if rows := len(plan.ratings):
        loads = plan.ratings["rater"].value_counts().sort("count", "rater", descending=True)
        busiest, most = loads.row(0)
        lines.append(
            f"Ask for {counted(rows, 'rating')} of "
            f"{counted(plan.ratings['item'].n_unique(), 'item')} from "
            f"{counted(len(loads), 'rater')}, the best first; gain is the expected fall in the "
            f"item's Brier score. The most for one rater is {most:,}, for {quoted([busiest])}, "
            "which --per-rater can limit."
        )
    for table, kind, use in (
        (plan.random_gold, "random", "to calibrate the fit through --gold"),
        (plan.disputed, "disputed", "to settle them through --selected-gold"),
        (plan.leader_gold, "more", "to separate the leading groups through --gold"),
    ):
        if table is not None and len(table):
            lines.append(
                f"Find the true label of {counted(len(table), f'{kind} item')}, {use}: "
                f"{quoted(table['item'], _MOST_NAMED)}"
            )
    if len(plan.random_gold) > 1:
        lines.append("The random items are shuffled, so the first few are a random sample too.")
    if forecast:
        lines.append(f"{forecast} --random-gold N lists that many.")
    lines = [wrap(line) for line in lines]
    if out is not None:
        lines.append(f"The tables are in {out}")
    elif len(plan.random_gold) or len(plan.disputed):
        lines.append("--show prints one of these lists in full, and --out writes them all.")
    return "\n".join(lines) or "There is nothing to ask for."
