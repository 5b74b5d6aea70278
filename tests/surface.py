"""Describes what users can rely on: names, signatures, flags, exit statuses and outputs.

A description is flat, and the last word of a key says how `broken_promises` compares its value. It
is made through public names only, so that it can be made of any release:

    PYTHONPATH=RELEASE/src python tests/surface.py > tests/fixtures/surface-RELEASE.json
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import h5netcdf
import numpy as np
import pandas as pd
import polars as pl
from rich.console import Console

import dicast
from dicast.cli import main
from dicast.cli.commands import app

MODULES = ["", ".models", ".plots", ".crowdkit", ".mcmc", ".gp", ".mixtures"]
MADE_BY_DICAST = {"Result", "Samples"}  # users never call these constructors
FROM_SCIKIT_LEARN = {"get_params", "set_params", "score", "fit_transform"}
NEURAL = ["crowdlayer", "idnt", "taidtm"]
MODELS = [
    *("auto", "idbcc", "pooled", "ibcc", "cbcc", "hcbcc", "dependent-bcc", "irt1", "irt2", "irt3"),
    *("dawid-skene", "one-coin", "glad", "bwa", "ebcc", "mace", "majority", "wawa"),
    *("zero-based-skill", "gold-majority", "mmsr", "kos", *NEURAL),
]
SHORT = "--chains 2 --sweeps 40 --threads 1"
SHORT_GP = "--chains 1 --warmup 10 --draws 20 --threads 1"


def broken_promises(released, current):
    """A line for each way in which `current` takes back something that `released` has."""
    broken = []
    for key, old in released.items():
        if key not in current:
            broken.append(f"{key} is gone")
            continue
        new, kind = current[key], key.split()[-1]
        if kind == "signature":
            kept = accepts_the_same_calls(old, new)
        elif kind == "columns":  # some readers go by position
            kept = new[: len(old)] == old
        elif kind == "required":
            kept = set(new) <= set(old)
        elif isinstance(old, list):
            if lost := [each for each in old if each not in new]:
                broken.append(f"{key} lost {lost}")
            continue
        else:
            kept = new == old
        if not kept:
            broken.append(f"{key} was {old}, and is {new}")
    return broken


def accepts_the_same_calls(old, new):
    def positional(parameters):
        return [each for each in parameters if not each.startswith(("keyword ", "**"))]

    # A parameter that was required may gain a default.
    new = [name if (name := each.partition("=")[0]) in old else each for each in new]
    return (
        [each for each in new if each in old] == old
        and positional(new)[: len(positional(old))] == positional(old)
        and all("=" in each or each.startswith("*") for each in new if each not in old)
    )


def signature(function):
    """Such as ["ratings", "keyword seed=0", "**"]."""
    described = []
    for each in inspect.signature(function).parameters.values():
        name = {
            each.POSITIONAL_ONLY: f"positional {each.name}",
            each.POSITIONAL_OR_KEYWORD: each.name,
            each.VAR_POSITIONAL: "*",
            each.KEYWORD_ONLY: f"keyword {each.name}",
            each.VAR_KEYWORD: "**",
        }[each.kind]
        described.append(name if each.default is each.empty else f"{name}={each.default!r}")
    return described


def public(names):
    return sorted(name for name in names if not name.startswith("_"))


def names():
    for module in (importlib.import_module(f"dicast{name}") for name in MODULES):
        yield f"{module.__name__} names", sorted(module.__all__)
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                yield from members(path, value)
            elif callable(value):
                yield f"{path} signature", signature(value)


def members(path, kind):
    if issubclass(kind, Exception):
        yield f"{path} bases", [base.__name__ for base in kind.__mro__]
        return
    if kind.__name__ not in MADE_BY_DICAST:
        yield f"{path} signature", signature(kind)
    if dataclasses.is_dataclass(kind):
        yield f"{path} fields", public(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "_fields"):
        yield f"{path} columns", list(kind._fields)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("dicast.")]
    own = public({name for base in ours for name in vars(base) if not name.endswith("_request")})
    called = [name for name in own if inspect.isroutine(getattr(kind, name))]
    if path.startswith("dicast.models."):  # its other methods take internal types, for dicast.fit
        own, called = called, ["paper", "settings"]
        yield f"{path} name", kind.name
        yield f"{path} paper", [f"{key}={value}" for key, value in kind.paper().settings().items()]
    yield f"{path} members", sorted({*own, *FROM_SCIKIT_LEARN.intersection(dir(kind))})
    for name in called:
        if inspect.isfunction(method := getattr(kind, name)) or inspect.ismethod(method):
            yield f"{path}.{name} signature", signature(method)


def run(line):
    """The exit status of a command, and what it prints."""
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with (
        mock.patch.object(sys, "argv", ["dicast", *line.split()]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        try:
            status = main()
        except SystemExit as end:
            status = end.code
    return status or 0, re.sub(r"\x1b\[[\d;]*m", "", printed.buffer.getvalue().decode())


def flags(command="dicast"):
    """From the help, whose rows are a name with any other forms, two spaces, and a description."""
    console = Console(file=io.StringIO(), width=1000, color_system=None)
    app.help_print(command.split()[1:], console=console)  # the app's own console keeps its width
    text = console.file.getvalue()
    found, required, arguments = [], [], []
    for name, about in re.findall(r"(?m)^[│|] +(?:\* +)?(\S.*?)(?:  +(.*?))? *[│|]$", text):
        if re.fullmatch(r"[a-z][\w-]*", name):
            yield from flags(f"{command} {name}")
            continue
        if "[required]" in about:
            required.append(name)
        if name.startswith("-"):
            for flag in re.findall(r"(?<![\w-])-[\w-]+", name):
                found.append(" ".join([flag, *re.findall(r"\b[A-Z]+\b(?:\.\.\.)?", name)]))
                found += [f"{flag} = {value}" for value in re.findall(r"\[default: (.*?)]", about)]
                for choices in re.findall(r"\[choices: (.*?)]", about):
                    found += [f"{flag} {choice}" for choice in choices.split(", ")]
        else:
            arguments.append(name)
    yield f"{command} flags", found
    yield f"{command} required", required
    yield f"{command} positional columns", arguments


def write_inputs():
    """Made without dicast, so that they stay the same. Some items fool half the raters."""
    rng = np.random.default_rng(0)
    truth, hard = np.arange(300) % 2, rng.random(300) < 0.3
    wrong = rng.random((300, 12)) < np.where(hard[:, None] & (np.arange(12) < 6), 0.9, 0.05)
    item, rater = np.indices(wrong.shape).reshape(2, -1)
    ratings = pl.DataFrame({"item": item, "rater": rater, "label": truth[item] ^ wrong.ravel()})
    ratings.write_csv("long.csv")
    ratings.filter(pl.col("item") < 60, pl.col("rater") % 2 == 0).write_csv("ratings.csv")
    ratings.with_columns(label=pl.col("item") % 60).write_csv("many.csv")
    gold = pl.DataFrame({"item": range(60), "label": truth[:60]})
    gold.write_csv("truth.csv")
    gold.head(30).write_csv("gold.csv")
    table = gold.with_columns(x=rng.normal(truth[:60]))
    table.drop("label").write_csv("features.csv")
    table.drop("item").write_csv("table.csv")
    table.select("x").write_csv("numbers.csv")
    Path("empty.csv").touch()


def keys(value, prefix=""):
    """Every key in nested JSON, as a path. The entries of a list are taken together."""
    if isinstance(value, list):
        return {key for each in value for key in keys(each, prefix)}
    if isinstance(value, dict):
        below = (keys(each, f"{prefix}{name}/") for name, each in value.items())
        return {prefix + name for name in value}.union(*below)
    return set()


def written(name, line):
    """The status of a command with --out, and the files that it writes."""
    folder = Path(name.replace(" ", "-"))
    yield f"{name} status", run(f"{line} --out {folder}")[0]
    yield f"{name} files", sorted(path.name for path in folder.glob("*"))
    for path in sorted(folder.glob("*")):
        if path.suffix == ".csv":
            yield f"{name} {path.name} columns", pl.read_csv(path, infer_schema=False).columns
        elif path.suffix == ".json":
            yield f"{name} {path.name} keys", sorted(keys(json.loads(path.read_text("utf-8"))))
        elif path.suffix == ".nc":
            with h5netcdf.File(path) as file:
                yield f"{name} {path.name} keys", sorted([*file.attrs, *file.variables])


def model_outputs(model):
    options = {
        "idbcc": "long.csv --chains 2 --sweeps 200 --threads 1",  # so that it finds the feature
        "gold-majority": "ratings.csv --gold gold.csv",
        **dict.fromkeys(NEURAL, "ratings.csv --features features.csv --sweeps 4 --threads 1"),
    }.get(model, f"ratings.csv {SHORT}")
    yield from written("fit", f"fit {options} --model {model} --no-report")


def command_outputs():
    fit, vote = f"fit ratings.csv {SHORT} --no-report", "fit ratings.csv --model majority"
    compare = "compare ratings.csv --models majority,wawa --folds 2 --threads 1"
    for name, line in {
        "vote": vote,
        "parquet": f"{vote} --format parquet --no-report",
        "xlsx": f"{vote} --format xlsx --no-report",
        "many classes": "fit many.csv --model majority --no-report",
        "gold": f"{fit} --gold gold.csv",
        "ordinal": f"{fit} --ordinal",
        "features": f"{fit} --features features.csv",
        "predict": "predict gold ratings.csv",
        "next": "next gold --count 5 --raters new",
        "abstain": "abstain gold --accuracy 0.9",
        "compare held out": compare,
        "compare with truth": f"{compare} --truth truth.csv",
        "simulate": "simulate idbcc --items 20 --raters 4 --classes 2 --per-item 3",
    }.items():
        yield from written(name, line)
    for line in (vote, *(f"next gold --show {table}" for table in ("random-gold", "disputed"))):
        yield f"{line} printed columns", run(line)[1].splitlines()[0].split(",")
    for line in (
        *("--version", "fit", "no-such-command", "fit absent.csv", "fit empty.csv", "next vote x"),
        *(f"{vote} --no-such-flag", "fit ratings.csv --model none", "next ratings.csv"),
    ):
        yield f"{line} status", run(line)[0]
    with mock.patch.object(h5netcdf, "File", side_effect=OSError(28, "No space left on device")):
        yield "full disk status", run(f"{vote} --no-report --out full")[0]
    result = dicast.load("gold")
    yield "Result.class_shares columns", result.class_shares.columns
    yield "Result.next columns", list(result.next(0)._fields)
    yield "Result.abstain columns", list(result.abstain(0.9)._fields)
    made = dicast.simulate(items=20, raters=4, classes=2, per_item=3)
    yield "simulate columns", list(made._fields)


def gp_outputs():
    for name, line in {
        "classify": "table.csv --abstain 0.2",
        "ordinal": "table.csv",
        "intensity": "numbers.csv --cells 8 --evidence",
        "volatility": "numbers.csv --test 5",
    }.items():
        yield from written(name, f"gp {name} {line} {SHORT_GP}")
        model = dicast.gp.load(f"{name}/fit.nc")
        yield f"{name} attributes", learned(model)
        yield f"{name} summary columns", model.summary().columns


def learned(estimator):
    return [name for name in public(dir(estimator)) if name.endswith("_")]


def attributes():
    """What objects have only once they are fitted."""
    rows, quiet = np.random.default_rng(0).poisson(3, (20, 2)), {"progress": False}
    target = dicast.mcmc.Target(lambda x: -x @ x, 1)
    samples = dicast.mcmc.sample(target, "random-walk", chains=1, draws=20, warmup=20, **quiet)
    yield "Samples attributes", public(dir(samples))
    yield "Samples.summary columns", samples.summary().columns
    regression = dicast.mcmc.LogisticRegression(rows, rows[:, 0] > 2)
    yield "LogisticRegression attributes", public({"classes", "names"} & set(dir(regression)))
    mixture = dicast.mixtures.GaussianMixture(2, chains=1, draws=20, warmup=10, **quiet)
    yield "GaussianMixture attributes", learned(mixture.fit(rows))
    yield "compare_components columns", mixture.compare_components(rows, [1]).columns
    topics = dicast.mixtures.LatentDirichletAllocation(2, sweeps=10, draws=2, **quiet)
    yield "LatentDirichletAllocation attributes", learned(topics.fit(rows))
    crowdkit = importlib.import_module("dicast.crowdkit")
    data = pd.read_csv("ratings.csv").rename(columns={"item": "task", "rater": "worker"})
    gold = pd.read_csv("gold.csv", index_col="item")["label"]
    for name in crowdkit.__all__:
        if "BradleyTerry" in name:  # they take comparisons
            continue
        kind = getattr(crowdkit, name)
        adapter = kind(n_iter=5) if "n_iter" in inspect.signature(kind).parameters else kind()
        adapter.fit(data, *[gold] * (name == "GoldMajorityVote"))
        yield f"crowdkit.{name} attributes", learned(adapter)


PARTS = {
    "names": names,
    "flags": flags,
    "commands": command_outputs,
    "gp": gp_outputs,
    "attributes": attributes,
    **{model: partial(model_outputs, model) for model in MODELS},
}


def describe(part):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        with warnings.catch_warnings(action="ignore", category=dicast.DicastWarning):
            return dict(PARTS[part]())


if __name__ == "__main__":  # JSON with a line for each key
    parts = []
    for part in PARTS:
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in describe(part).items())
        parts.append(f'"{part}": {{\n' + ",\n".join(lines) + "\n}")
    print("{\n" + ",\n".join(parts) + "\n}")
