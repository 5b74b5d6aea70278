"""The commands. Each turns its arguments into the API's records, calls the API and prints.

They import the API only when they run, so that `--help` is quick.
"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Group, Parameter

import dicast
from dicast._io.options import Repeats, listed
from dicast._utils.errors import InputError, counted, warn
from dicast.cli import gp, numbers, options, pairs, text
from dicast.cli.options import Effort, Format, Input, Known, OptionalInput, Where
from dicast.cli.panels import (
    ARGUMENTS,
    EFFORT,
    FITTING,
    GOING_ON,
    GOLD,
    KNOWN,
    LAYOUT,
    MAIN,
    MODEL,
    OTHER,
    OUTPUT,
    SCORING,
    STUDY,
    USING,
)

app = App(
    name="dicast",
    help="Labels, scores and rankings from noisy ratings. To see one fit, run: dicast demo",
    version=dicast.__version__,
    group_arguments=ARGUMENTS,
    default_parameter=Parameter(negative=()),
)


def demo(*, out: Annotated[Path | None, MAIN] = None, quiet: Annotated[bool, MAIN] = False) -> None:
    """Combine twelve classifiers' guesses at handwritten digits, and score the result.

    Args:
        out: A folder for the results, as fit writes them.
        quiet: Show no progress.
    """
    from dicast._api.comparison import score_result
    from dicast._api.folders import ResultFolder
    from dicast._data.demo import DIGITS_RATINGS, DIGITS_TRUTH

    folder = ResultFolder(out).checked() if out else None
    result = dicast.fit(DIGITS_RATINGS, progress=not quiet)
    vote = dicast.fit(DIGITS_RATINGS, model="majority", progress=False)
    if folder:
        result._write(folder, warn)
    print("Twelve classifiers' guesses at handwritten digits. The truth is used only to score.\n")
    print("\n".join(text.describe_fit(result.summary, result._verdict, None)))
    scored = {result.summary["model"]: result, "majority vote": vote}
    print(f"\n{'':14} accuracy  log loss")
    for name, fitted in scored.items():
        scores = score_result(fitted, DIGITS_TRUTH)
        print(f"{name:14} {scores.accuracy:8.3f}  {scores.log_loss:8.3f}")
    if folder:
        options.Output(folder).say([])


def fit(
    *ratings: Input,
    out: Annotated[Path | None, MAIN] = None,
    known: Known = options.NOTHING_KNOWN,
    model: Annotated[str, MAIN] = "auto",
    settings: Annotated[list[str] | None, Parameter(name="--set"), MODEL] = None,
    paper: Annotated[bool, MODEL] = False,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True), STUDY] = None,
    prior: Annotated[list[str] | None, STUDY] = None,
    start: Annotated[Path | None, GOING_ON] = None,
    resume: Annotated[bool, GOING_ON] = False,
    checkpoint: Annotated[Path | None, GOING_ON] = None,
    format: Annotated[Format, OUTPUT] = "csv",
    no_report: Annotated[bool, OUTPUT] = False,
    quiet: Annotated[bool, OUTPUT] = False,
    layout: Where = options.DETECTED,
    effort: Effort = options.USUAL_EFFORT,
) -> None:
    """Infer each item's label and each rater's accuracy.

    Args:
        ratings: Long or wide tables or a labelling tool's export, as CSV, Excel, Parquet or JSON,
            or an items x raters array as .npy: files, a folder, or - for standard input.
        out: A folder for the results. Without it, the table of labels is printed.
        model: Start with auto. The others are idbcc, pooled, ibcc, dependent-bcc, ebcc, cbcc,
            hcbcc, irt1, irt2, irt3, dawid-skene, one-coin, bwa, glad, mace, mmsr, kos, wawa,
            zero-based-skill, gold-majority and majority, and with features and the jax extra
            crowdlayer, idnt and taidtm.
        settings: A setting of the model, as NAME=VALUE. May be given several times.
        paper: Start from the settings of the idBCC paper instead of the defaults.
        positive: The class to be found, for each rater's sensitivity, specificity and so on.
        prior: A 90% interval that is known beforehand, as prevalence=0.1,0.3 or
            sensitivity:RATER=0.8,0.95 or the same for specificity. May be repeated.
        start: A stored fit to go on from. Its ratings and gold are kept beside any new ones.
        resume: Go on from the checkpoint of the same command, which was cut short.
        checkpoint: A folder in which a long fit keeps its progress. The default is a hidden one,
            in or beside the folder for the results.
        format: The format of the tables in the folder.
        no_report: Write no report.html.
        quiet: Show no progress and no summary. Warnings still appear.
    """
    from dicast._api.fitting import FitOptions, run_fit
    from dicast._api.folders import CLASS_TABLES
    from dicast.models._registry import make_model

    paths = options.check_inputs(ratings, known.files(), needed=start is None)
    chosen = make_model(model, options.parse_settings(settings or []), paper=paper)
    output = options.Output.of(out, format, paths, CLASS_TABLES, report=not no_report)
    if resume and out is None and checkpoint is None:
        raise InputError("--resume needs the --out DIR or the --checkpoint of the unfinished fit.")
    run = effort.to_run(progress=not quiet)
    priors = options.parse_priors(prior or [])
    how = FitOptions(chosen, run, effort.scheduler, start, checkpoint, resume, positive, priors)
    result = run_fit(known.to_inputs(ratings, layout), how, output.folder or sys.stdout.buffer)
    if not quiet:
        standings = result._groups.standings() if result._groups else None
        output.say(text.describe_fit(result.summary, result._verdict, standings))


def predict(
    stored: Annotated[Path, Parameter(name="DIR")],
    /,
    *ratings: Input,
    out: Annotated[Path, MAIN],
    features: Annotated[OptionalInput, MAIN] = None,
    repeats: Annotated[Repeats | None, KNOWN] = None,
    format: Annotated[Format, OUTPUT] = "csv",
    quiet: Annotated[bool, OUTPUT] = False,
    layout: Where = options.DETECTED,
) -> None:
    """Label new items with a stored fit.

    Args:
        stored: The folder that fit wrote, or its fit.nc.
        ratings: The new items' ratings, in any form that fit reads. With --features they
            may be left out.
        out: Another folder, for labels.csv.
        features: The new items' features, with the columns that the fit had.
        repeats: As for fit. The default is what the fit used.
        format: The format of the table.
        quiet: Show no progress and no summary. Warnings still appear.
    """
    from dicast._api.folders import TableFolder
    from dicast._api.loading import of_classes

    if not ratings and features is None:
        raise InputError("Name the new items' RATINGS, their --features, or both.")
    inputs = options.check_inputs(ratings if features is None else (*ratings, features), [])
    folder = TableFolder(out, "prediction", format).checked(inputs)
    result = of_classes(dicast.load(stored), "Labelling new items")
    labels = result.predict(
        ratings or None, features=features, repeats=repeats, progress=not quiet, **asdict(layout)
    )
    (path,) = folder.write([labels], {"model": result._fit.about.model, "items": len(labels)})
    if not quiet:
        print(f"Wrote the labels of {counted(len(labels), 'item')} to {path}")


def plan_next(
    stored: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    count: Annotated[int, MAIN] = 100,
    raters: Annotated[str | None, Parameter(allow_leading_hyphen=True), MAIN] = None,
    per_rater: Annotated[int | None, MAIN] = None,
    random_gold: Annotated[int | None, GOLD] = None,
    disputed: Annotated[int, GOLD] = 10,
    leader_gold: Annotated[int | None, GOLD] = None,
    show: Annotated[Literal["ratings", "random-gold", "disputed", "leader-gold"], MAIN] = "ratings",
    out: Annotated[Path | None, MAIN] = None,
    seed: Annotated[int, EFFORT] = 0,
    quiet: Annotated[bool, OUTPUT] = False,
) -> None:
    """Say which items to have rated next and by whom, and which to give a gold label.

    Args:
        stored: The folder that fit, score or rank wrote, or its fit.nc.
        count: How many ratings to ask for. After score it is gold items, and after rank pairs.
        raters: Who can be asked, as A,B,C. New names count as average raters. The default is all.
        per_rater: The most ratings to ask of one rater. The default is ten more than they have
            given so far, or more where the count needs it.
        random_gold: How many random items to suggest for gold. The default brings the fit's random
            gold up to 100 items, or to a fifth of all if that is less.
        disputed: How many disputed items to suggest for gold.
        leader_gold: With groups, how many items to suggest whose gold would best separate the
            leaders. The default is 30.
        show: Which of the tables to print.
        out: A folder for all: next_ratings.csv, random_gold.csv, disputed.csv and leader_gold.csv.
        seed: The same seed gives the same plan.
        quiet: Show no explanation. Warnings still appear.
    """
    from dicast._analysis.verdict import describe_forecast
    from dicast._api.folders import TableFolder

    result = dicast.load(stored)
    if not isinstance(result, dicast.Result):
        if raters or per_rater or random_gold is not None or show not in ("ratings", "leader-gold"):
            raise InputError("A fit of scores or comparisons takes only --count, --out and --seed.")
        own = {"seed": seed} if isinstance(result, dicast.ScoreResult) else {}
        table = result.next(count if leader_gold is None else leader_gold, **own)
        if out:
            TableFolder(out, "next").write([table], {"rows": len(table), "seed": seed})
        options.print_table(table)
        return
    folder = TableFolder(out, "plan").checked() if out else None
    plan = result.next(
        count,
        raters=None if raters is None else listed(raters),
        per_rater=per_rater,
        random_gold=random_gold,
        disputed=disputed,
        leader_gold=leader_gold,
        seed=seed,
    )
    if (shown := getattr(plan, show.replace("-", "_"))) is None:
        raise InputError("The fit has no groups, and so no leaders. Fit again with --group.")
    if folder:
        sizes = {name: len(table) for name, table in plan._asdict().items()}
        folder.write([*plan, plan.leader_gold], {**sizes, "per_rater": per_rater, "seed": seed})
    options.print_table(shown)
    if not quiet:
        forecast = describe_forecast(result._fit.posterior.findings)
        print(text.describe_plan(plan, forecast, out), file=sys.stderr)


def abstain(
    stored: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    accuracy: Annotated[float, MAIN],
    truth: Annotated[OptionalInput, MAIN] = None,
    encoding: Annotated[str | None, LAYOUT] = None,
    out: Annotated[Path | None, MAIN] = None,
    format: Annotated[Format, OUTPUT] = "csv",
) -> None:
    """Say which labels of a stored fit to accept, and which to pass to a person.

    With random gold in the fit, the accuracy is reached in 90% of draws of that gold. Without, it
    is only an expectation.

    Args:
        stored: The folder that fit wrote, or its fit.nc.
        accuracy: The share of the accepted labels that should be right, such as 0.95.
        truth: A file of true labels to check the promise on. The default is the fit's gold.
        encoding: The encoding of that file, as for fit.
        out: A folder for accepted.csv and review.csv. With its column decision filled in, the
            second can go back to fit as --selected-gold.
        format: The format of those tables.
    """
    from dicast._api.folders import TableFolder
    from dicast._api.loading import of_classes

    folder = (
        TableFolder(out, "abstention", format).checked([truth] if truth else []) if out else None
    )
    result = of_classes(dicast.load(stored), "Abstaining")
    split = result.abstain(accuracy, truth=truth, encoding=encoding)
    if folder:
        sizes = {"accepted": len(split.accepted), "review": len(split.review)}
        bound = {"guaranteed": split.guaranteed, "gold_needed": split.gold_needed}
        folder.write(split[:2], {"accuracy": accuracy} | split._asdict() | sizes | bound)
    print(text.describe_abstention(split, accuracy, on_gold=truth is None))


def check(
    stored: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    class_: Annotated[
        str | None, Parameter(name="--class", allow_leading_hyphen=True), MAIN
    ] = None,
    where: Annotated[list[str] | None, MAIN] = None,
    at_least: Annotated[float | None, MAIN] = None,
    at_most: Annotated[float | None, MAIN] = None,
    better_than: Annotated[list[str] | None, MAIN] = None,
) -> bool:
    """Gate on a stored fit: exit with 0 if the 90% interval bears a claim out, and else with 3.

    Args:
        stored: The folder that fit, score or rank wrote, or its fit.nc.
        class_: The class whose share is claimed. It may be left out if one plainly means success.
        where: The group that the claim is about, as COLUMN=VALUE. It may be repeated for other
            columns. The default is all items.
        at_least: Claims that the share or the score is at least this.
        at_most: Claims that it is at most this.
        better_than: Claims that it is higher than in this group, given as COLUMN=VALUE.
    """
    from dicast._api.loading import of_classes

    result = dicast.load(stored)
    own = {} if class_ is None else {"class_": class_}
    if own:
        of_classes(result, "--class")
    claim = {"where": where, "at_least": at_least, "at_most": at_most, "better_than": better_than}
    print(verdict := result.check(**own, **claim))
    return bool(verdict)


def compare(
    *ratings: Input,
    truth: Annotated[OptionalInput, MAIN] = None,
    models: Annotated[str | None, MAIN] = None,
    by: Annotated[Literal["accuracy", "log-loss", "calibration-error"] | None, SCORING] = None,
    folds: Annotated[int, SCORING] = 5,
    out: Annotated[Path | None, OUTPUT] = None,
    quiet: Annotated[bool, OUTPUT] = False,
    known: Known = options.NOTHING_KNOWN,
    layout: Where = options.DETECTED,
    effort: Effort = options.USUAL_EFFORT,
) -> None:
    """Rank models on your ratings: against a truth, or else on ratings that are held out.

    Args:
        ratings: As for fit.
        truth: A file of true labels, as item and label. It reaches no fit. Gold is not scored.
        models: The models as A,B,C. The default is all that can take the ratings.
        by: The score that ranks them. The default is accuracy with a truth, and else log-loss.
        folds: Into how many parts the ratings are split when there is no truth.
        out: A folder for the table, as comparison.csv.
        quiet: Show no progress. Warnings still appear.
    """
    from dicast._api.comparison import CompareOptions, run_comparison
    from dicast._api.folders import TableFolder

    paths = options.check_inputs(ratings, known.files() + ([truth] if truth else []))
    folder = TableFolder(out, "comparison").checked(paths) if out else None
    measure: Any = by and by.replace("-", "_")
    names, run = None if models is None else listed(models), effort.to_run(progress=not quiet)
    how = CompareOptions(names, by=measure, folds=folds, run=run, scheduler=effort.scheduler)
    table = run_comparison(known.to_inputs(ratings, layout)._replace(truth=truth), how)
    print(text.describe_comparison(table.to_dicts()))
    if folder:
        about = {"seed": run.seed, "chains": run.chains, "sweeps": run.sweeps}
        folder.write([table], {"by": by, "folds": folds, **about})


def simulate(
    model: str,
    /,
    *,
    items: Annotated[int, MAIN],
    raters: Annotated[int, MAIN],
    classes: Annotated[int, MAIN],
    per_item: Annotated[int, MAIN],
    out: Annotated[Path, MAIN],
    accuracy: Annotated[float, MODEL] = 0.75,
    latent_features: Annotated[int, MODEL] = 2,
    strength: Annotated[float, MODEL] = 2.0,
    seed: Annotated[int, EFFORT] = 0,
    quiet: Annotated[bool, OUTPUT] = False,
) -> None:
    """Generate ratings whose truth is known.

    Args:
        model: The model that generates them, such as idbcc.
        items: The number of items.
        raters: The number of raters.
        classes: The number of classes.
        per_item: How many different raters rate each item.
        out: A folder for ratings.csv and truth.csv.
        accuracy: A typical rater's accuracy on an ordinary item.
        latent_features: How many idbcc plants. They alternate in sign, a negative one first.
        strength: The standard deviation of their effects on the logits.
        seed: The same seed gives the same ratings.
        quiet: Show no summary.
    """
    from dicast._api.folders import TableFolder

    sizes = {"items": items, "raters": raters, "classes": classes, "per_item": per_item}
    counts = {**sizes, "latent_features": latent_features, "seed": seed}
    made = dicast.simulate(model, **counts, accuracy=accuracy, strength=strength)
    planted = made.latent_features if made.latent_features.width > 1 else None
    about = {"model": model, **counts, "accuracy": accuracy, "strength": strength}
    TableFolder(out, "simulation").write([made.ratings, made.truth, planted], about)
    if not quiet:
        print(f"Wrote {counted(len(made.ratings), 'rating')} and their truth to {out}")


_COMMANDS: list[tuple[Group, list[Any]]] = [
    (FITTING, [fit, numbers.score, pairs.rank]),
    (USING, [check, predict, plan_next, abstain]),
    (OTHER, [demo, compare, simulate]),
]
for panel, commands in _COMMANDS:
    for place, command in enumerate(commands):
        name = command.__name__.removeprefix("plan_")
        app.command(command, name=name, group=panel, sort_key=place)
app.command(gp.app, name="gp")
app["--help"].group = app["--version"].group = OTHER
