"""What release 1dfb213 offered is still there. More may be added, but nothing may change."""

import json
import sys
import types
from pathlib import Path

import pytest
import surface
from surface import broken_promises

import dicast
from dicast._api.base_result import BaseResult

RELEASED = json.loads(
    (Path(__file__).with_name("fixtures") / "surface-1dfb213.json").read_text("utf-8")
)
"""Never write this file again: add another for another release."""

# That release's default model stored these for `predict`. Its fits still open (test_storage.py),
# but new ones are of format 4, and hold the parameters of another method.
OLD_METHOD = {
    *("parameter_blend", "parameter_coefficients", "parameter_confusion", "parameter_crowding"),
    *("parameter_odds", "parameter_presence", "parameter_prior", "parameter_raters"),
    *("parameter_table", "parameter_vote"),
}

# One of idBCC's defaults was changed so that its chains converge. Every call still works.
NEW_DEFAULTS = {
    "keyword concentration=0.005": "keyword concentration=None",
}

# As that release's docs/architecture.md has it. Users' code looks like this, so never edit it.
EXAMPLE = """
from dataclasses import dataclass

import dicast
import numpy as np
from dicast.models.parts.confusion import ConfusionModel
from dicast.models.parts.dirichlet import draw_log_dirichlet


@dataclass(frozen=True, kw_only=True)
class FixedPrior(ConfusionModel):
    name = "fixed-prior"
    right: float = 4.0

    def _start(self, ratings):
        return 1 + self.right * np.eye(len(ratings.classes))

    def _update(self, rng, prior, answers):  # the counts are rater x true class x answer
        return prior, draw_log_dirichlet(rng, prior + answers)


print(dicast.fit("ratings.csv", model=FixedPrior()).raters)
"""


@pytest.mark.parametrize("part", RELEASED)
def test_nothing_released_is_gone_or_changed(part):
    if part in surface.NEURAL:
        pytest.importorskip("jax")
    released = dict(RELEASED[part])
    for key, old in released.items():
        if key.endswith("fit.nc keys") and "parameter_blend" in old:
            released[key] = [name for name in old if name not in OLD_METHOD]
        if key == "dicast.models.IdBCC signature":
            released[key] = [NEW_DEFAULTS.get(each, each) for each in old]
    assert broken_promises(released, surface.describe(part)) == []


@pytest.mark.filterwarnings("ignore::dicast.DicastWarning")
def test_the_released_example_of_a_model_runs(ratings_file, monkeypatch, capsys):
    monkeypatch.chdir(ratings_file.parent)
    script = types.ModuleType("users_script")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    exec(EXAMPLE, vars(script))
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("accuracy", "ann", "bob", "cy"))


def test_a_changed_package_is_caught(monkeypatch):
    before = surface.describe("names")
    monkeypatch.setitem(dicast.fit.__kwdefaults__, "seed", 1)
    monkeypatch.delattr(BaseResult, "report")
    monkeypatch.setattr(dicast.plots, "__all__", set(dicast.plots.__all__) - {"traces"})
    broken = broken_promises(before, surface.describe("names"))
    assert {line.split()[0] for line in broken} == {
        *("dicast.fit", "dicast.Result", "dicast.Result.report"),
        *("dicast.ScoreResult", "dicast.ScoreResult.report"),
        *("dicast.RankResult", "dicast.RankResult.report"),
        *("dicast.plots", "dicast.plots.traces"),
    }


@pytest.mark.parametrize(
    ("function", "allowed"),
    [
        (lambda a, b=1, *, c=2, d=3, **others: None, True),
        (lambda a, b=1, new=0, *, newer=0, c=2, d=3, **rest: None, True),
        (lambda a=None, b=1, *, c=2, d=3, **rest: None, True),
        (lambda a, new=0, b=1, *, c=2, d=3, **rest: None, False),
        (lambda a, b=1, *, c=2, d=3, new, **rest: None, False),
        (lambda renamed, b=1, *, c=2, d=3, **rest: None, False),
        (lambda a, /, b=1, *, c=2, d=3, **rest: None, False),
        (lambda a, *, b=1, c=2, d=3, **rest: None, False),
        (lambda a, b=0, *, c=2, d=3, **rest: None, False),
        (lambda a, b=1, *, d=3, c=2, **rest: None, False),
        (lambda a, b=1, *, c=2, **rest: None, False),
        (lambda a, b=1, *, c=2, d=3: None, False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(function, allowed):
    old = surface.signature(lambda a, b=1, *, c=2, d=3, **rest: None)
    broken = broken_promises({"f signature": old}, {"f signature": surface.signature(function)})
    assert (not broken) == allowed


@pytest.mark.parametrize(
    ("part", "key", "change", "allowed"),
    [
        ("flags", "dicast fit flags", lambda flags: ["--new", *flags], True),
        ("flags", "dicast fit flags", lambda flags: flags[1:], False),
        ("flags", "dicast flags", lambda flags: [flag for flag in flags if flag != "-h"], False),
        ("flags", "dicast fit required", lambda flags: [*flags, "--out PATH"], False),
        ("commands", "fit empty.csv status", lambda _: 1, False),
        ("auto", "fit files", lambda files: files[1:], False),
        ("auto", "fit labels.csv columns", lambda columns: [*columns, "new"], True),
        ("auto", "fit labels.csv columns", lambda columns: ["new", *columns], False),
        ("auto", "fit labels.csv columns", lambda columns: columns[::-1], False),
        ("auto", "fit summary.json keys", lambda keys: keys[:-1], False),
    ],
)
def test_flags_and_outputs_may_only_grow(part, key, change, allowed):
    old = RELEASED[part]
    assert (not broken_promises(old, old | {key: change(old[key])})) == allowed
