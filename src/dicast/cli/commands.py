"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import csv
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import dicast
from dicast.cli import text
from dicast.errors import InputError, counted

app = App(
    name="dicast",
    help="Labels, confidence and rater quality from noisy ratings.",
    version=dicast.__version__,
    default_parameter=Parameter(negative=()),
)

Repeats = Literal["dedupe", "keep", "first", "last"]
Classes = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@app.command(sort_key=0)
def demo(*, out: Path | None = None, quiet: bool = False) -> None:
    """Combine twelve classifiers' guesses at handwritten digits, and score the result.

    Args:
        out: A folder for the results, as fit writes them.
        quiet: Show no progress.
    """
    from dicast.api.result import check_result_folder, write_result
    from dicast.api.scoring import score_result
    from dicast.data import DIGITS_RATINGS, DIGITS_TRUTH

    if out is not None:
        check_result_folder(out)
    result = dicast.fit(DIGITS_RATINGS, progress=not quiet)
    vote = dicast.fit(DIGITS_RATINGS, model="majority")
    if out is not None:
        write_result(result, out)
    print("Twelve classifiers' guesses at handwritten digits. The truth is used only to score.\n")
    print(text.describe_fit(result.summary, result.labels["confidence"], out))
    scored = {result.summary["model"]: result, "majority vote": vote}
    print(f"\n{'':14} accuracy  log loss")
    for name, fitted in scored.items():
        scores = score_result(fitted, DIGITS_TRUTH)
        print(f"{name:14} {scores.accuracy:8.3f}  {scores.log_loss:8.3f}")


@app.command(sort_key=1)
def fit(
    ratings: Path,
    /,
    *,
    model: str = "auto",
    gold: Path | None = None,
    selected_gold: Path | None = None,
    out: Path | None = None,
    classes: Classes = None,
    ordinal: bool = False,
    family: list[str] | None = None,
    repeats: Repeats | None = None,
    start: Path | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    paper: bool = False,
    seed: int = 0,
    chains: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> None:
    """Infer each item's label and each rater's accuracy.

    Args:
        ratings: A CSV file with a row for each rating and the columns item, rater and label.
            Probabilities go in columns such as p_cat and p_dog.
        model: auto, idbcc, pooled, ibcc, dependent-bcc, ebcc, cbcc, hcbcc, irt1, irt2, irt3,
            dawid-skene, one-coin, bwa, glad, mace, mmsr, kos, wawa, zero-based-skill,
            gold-majority or majority.
        gold: A CSV file with the true labels of a random sample of items, as item and label.
        selected_gold: The same for items that were picked, such as control tasks or disputes.
        out: A folder for the results. Without it, the table of labels is printed.
        classes: All the classes in order, unused ones too, as A,B,C.
        ordinal: The classes are grades, in numeric order or that of --classes.
        family: Raters who count as one, as A,B,C or a pattern such as 'gpt*'. May be repeated.
        start: A stored fit to go on from. Its ratings and gold are kept beside the new ones.
        repeats: Which of a rater's repeated ratings of an item count. The default is dedupe, each
            different answer once, with a warning.
        settings: A setting of the model, as NAME=VALUE. May be given several times.
        paper: Start from the settings of the idBCC paper instead of the defaults.
        seed: The same seed gives the same result.
        chains: The number of chains, or of restarts.
        sweeps: The length of each chain, warm-up included, or the most iterations.
        threads: The most threads to use. The default is one for each core.
        quiet: Show no progress and no summary. Warnings still appear.
    """
    from dicast.api.result import check_result_folder, write_result
    from dicast.models.registry import make_model

    chosen = make_model(model, text.parse_settings(settings or []), paper=paper)
    if out is not None:
        check_result_folder(out, [path for path in (ratings, gold, selected_gold) if path])
    result = dicast.fit(
        ratings,
        model=chosen,
        start=start,
        gold=gold,
        selected_gold=selected_gold,
        classes=_split("--classes", classes),
        ordinal=ordinal,
        families=family and [_split("--family", members) or [] for members in family],
        repeats=repeats,
        seed=seed,
        chains=chains,
        sweeps=sweeps,
        threads=threads,
        progress=not quiet,
    )
    if out is None:
        from dicast.io.csv_writer import to_csv

        sys.stdout.buffer.write(to_csv(result.labels).encode())
        return
    write_result(result, out)
    if not quiet:
        print(text.describe_fit(result.summary, result.labels["confidence"], out))


def _split(option: str, listed: str | None) -> list[str] | None:
    if listed is None:
        return None
    try:
        return [name.strip() for name in next(csv.reader([listed], skipinitialspace=True))]
    except csv.Error:
        raise InputError(f"Give {option} on one line, as A,B,C.") from None


@app.command(sort_key=2)
def predict(
    stored: Annotated[Path, Parameter(name="DIR")],
    ratings: Path,
    /,
    *,
    out: Path,
    repeats: Repeats | None = None,
    quiet: bool = False,
) -> None:
    """Label new items with a stored fit.

    Args:
        stored: The folder that fit wrote, or its fit.nc.
        ratings: A CSV file with the new items' ratings.
        out: Another folder, for labels.csv.
        repeats: As for fit. The default is what the fit used.
        quiet: Show no progress and no summary. Warnings still appear.
    """
    from dicast.io.csv_writer import to_csv
    from dicast.io.folder import check_folder, write_folder

    record = "prediction.json"
    check_folder(out, ["labels.csv"], record, [ratings])
    result = dicast.load(stored)
    labels = result.predict(ratings, repeats=repeats, progress=not quiet)
    about = {"model": result.summary["model"], "items": len(labels)}
    write_folder(out, {"labels.csv": to_csv(labels)}, record, about)
    if not quiet:
        print(f"Wrote the labels of {counted(len(labels), 'item')} to {out / 'labels.csv'}")


@app.command(sort_key=3)
def abstain(
    stored: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    accuracy: float,
    truth: Path | None = None,
    out: Path | None = None,
) -> None:
    """Say which labels of a stored fit to accept, and which to pass to a person.

    Args:
        stored: The folder that fit wrote, or its fit.nc.
        accuracy: The share of the accepted labels that should be right, such as 0.95.
        truth: A CSV file of true labels to check the promise on. The default is the fit's gold.
        out: A folder for accepted.csv and review.csv.
    """
    from dicast.io.csv_writer import to_csv
    from dicast.io.folder import check_folder, write_folder

    names, record = ("accepted.csv", "review.csv"), "abstention.json"
    if out is not None:
        check_folder(out, names, record, [truth] if truth else [])
    split = dicast.load(stored).abstain(accuracy, truth=truth)
    about = split._asdict() | {"accepted": len(split.accepted), "review": len(split.review)}
    if out is not None:
        files = dict(zip(names, map(to_csv, split[:2]), strict=True))
        write_folder(out, files, record, {"accuracy": accuracy, **about})
    print(text.describe_abstention(about))


@app.command(sort_key=4)
def compare(
    ratings: Path,
    /,
    *,
    truth: Path | None = None,
    models: str | None = None,
    by: Literal["accuracy", "log-loss", "calibration-error"] | None = None,
    folds: int = 5,
    gold: Path | None = None,
    selected_gold: Path | None = None,
    out: Path | None = None,
    classes: Classes = None,
    ordinal: bool = False,
    family: list[str] | None = None,
    repeats: Repeats | None = None,
    seed: int = 0,
    chains: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> None:
    """Rank models on your ratings: against a truth, or else on ratings that are held out.

    Args:
        ratings: A CSV file of ratings, as for fit.
        truth: A CSV file of true labels, with the columns item and label. It reaches no fit.
        models: The models as A,B,C. The default is all that can take the ratings.
        by: The score that ranks them. The default is accuracy with a truth, and else log-loss.
        folds: Into how many parts the ratings are split when there is no truth.
        gold: A CSV file of labels that every fit takes as true. They are not scored.
        out: A folder for the table, as comparison.csv.
        classes: All the classes in order, unused ones too, as A,B,C.
        selected_gold: As for fit.
        ordinal: As for fit.
        family: As for fit.
        repeats: As for fit.
        seed: The same seed gives the same scores.
        chains: The number of chains or restarts, for every model.
        sweeps: The length of each chain or the most iterations, for every model.
        threads: The most threads to use. The default is one for each core.
        quiet: Show no progress. Warnings still appear.
    """
    from dicast.io.csv_writer import to_csv
    from dicast.io.folder import check_folder, write_folder

    name, record = "comparison.csv", "comparison.json"
    if out is not None:
        check_folder(
            out, [name], record, [path for path in (ratings, truth, gold, selected_gold) if path]
        )
    measure: Any = by and by.replace("-", "_")
    table = dicast.compare(
        ratings,
        truth=truth,
        models=_split("--models", models),
        by=measure,
        folds=folds,
        gold=gold,
        selected_gold=selected_gold,
        classes=_split("--classes", classes),
        ordinal=ordinal,
        families=family and [_split("--family", members) or [] for members in family],
        repeats=repeats,
        seed=seed,
        chains=chains,
        sweeps=sweeps,
        threads=threads,
        progress=not quiet,
    )
    print(text.describe_comparison(table.to_dicts()))
    if out is not None:
        about = {"by": by, "folds": folds, "seed": seed, "chains": chains, "sweeps": sweeps}
        write_folder(out, {name: to_csv(table)}, record, about)


@app.command(sort_key=5)
def simulate(
    model: str,
    /,
    *,
    items: int,
    raters: int,
    classes: int,
    per_item: int,
    out: Path,
    accuracy: float = 0.75,
    latent_features: int = 2,
    strength: float = 2.0,
    seed: int = 0,
    quiet: bool = False,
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
    from dicast.io.csv_writer import to_csv
    from dicast.io.folder import write_folder

    sizes = {"items": items, "raters": raters, "classes": classes, "per_item": per_item}
    counts = {**sizes, "latent_features": latent_features, "seed": seed}
    made = dicast.simulate(model, **counts, accuracy=accuracy, strength=strength)
    files = {
        "ratings.csv": to_csv(made.ratings),
        "truth.csv": to_csv(made.truth),
        "planted_features.csv": to_csv(made.latent_features)
        if made.latent_features.width > 1
        else None,
    }
    about = {"model": model, **counts, "accuracy": accuracy, "strength": strength}
    write_folder(out, files, "simulation.json", about)
    if not quiet:
        print(f"Wrote {counted(len(made.ratings), 'rating')} and their truth to {out}")
