"""Runs the examples of each page in order, in a folder of its own, and follows its links.

This shows that the examples work, not what they find: sweeps, draws and particles are capped.
A page starts with the files that `users_files` makes, and with no Python names.
"""

import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import polars as pl
import pytest
from support import fit_quietly

import dicast
from dicast._engine.run import Run
from dicast.cli import run
from dicast.cli.commands import app
from dicast.models._registry import MODELS

MOST_SWEEPS = 30
MOST = {"draws": 40, "warmup": 40, "sweeps": 60, "particles": 200}
MOST_EVIDENCE_DRAWS = 400
BENCHMARK = re.compile(r"uv run (?:--\S+ (?:bench |dask |jax )?)*python (benchmarks/\S+)")

pages = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """Items 0 to 119 in the classes 0 to 2, each rated by four of the raters 0 to 5."""
    folder = tmp_path_factory.mktemp("files")
    made = dicast.simulate(items=120, raters=6, classes=3, per_item=4)
    made.ratings.write_csv(folder / "ratings.csv")
    made.truth.write_csv(folder / "truth.csv")
    made.truth.head(40).write_csv(folder / "gold.csv")
    columns = np.eye(3)[made.truth["truth"]] + np.random.default_rng(0).normal(0, 0.5, (120, 3))
    features = pl.DataFrame(columns, schema=["a", "b", "c"])
    made.truth.select("item").hstack(features).write_csv(folder / "features.csv")
    fit = fit_quietly(folder / "ratings.csv", chains=2, sweeps=MOST_SWEEPS)
    fit.save(folder / "results", report=False)
    return folder


@pytest.fixture
def capped(monkeypatch):
    check = Run.__post_init__

    def shortened(run):
        check(run)
        sweeps = min(run.sweeps or MOST_SWEEPS, MOST_SWEEPS)
        vars(run).update(sweeps=sweeps, chains=run.chains or 2, threads=run.threads or 1)

    monkeypatch.setattr(Run, "__post_init__", shortened)
    monkeypatch.setitem(dicast.mcmc.log_evidence.__kwdefaults__, "draws", MOST_EVIDENCE_DRAWS)
    estimators = [getattr(dicast.gp, name) for name in dicast.gp.__all__ if name.startswith("GP")]
    estimators += [getattr(dicast.mixtures, name) for name in dicast.mixtures.__all__]
    methods = [method for each in estimators for method in vars(each).values()]
    for function in (dicast.mcmc.sample, *methods):
        defaults = getattr(function, "__kwdefaults__", None) or {}
        for name in MOST.keys() & defaults.keys():
            monkeypatch.setitem(defaults, name, MOST[name])


def commands(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [line.strip() for line in lines if shlex.split(line, comments=True)]


def simple_commands(line):
    """The words of each command on the line, between its pipes, redirections and so on."""
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    found = [[]]
    for word in words:
        if word.strip("();<>|&"):
            found[-1].append(word)
        else:
            found.append([])
    return found


def run_command(line):
    words, *more = simple_commands(line)
    if words[:1] == ["dicast"] and not more and "$" not in line:  # saves starting Python
        assert run(words[1:]) == 0, line
    elif not BENCHMARK.match(line):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", line], env=os.environ | {"PATH": path}, check=True
        )


@pages
@pytest.mark.filterwarnings("ignore::dicast.DicastWarning")
@pytest.mark.usefixtures("capped")
def test_the_examples_run(page, users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "work"))
    names = {"__name__": "__main__"}
    for block in manual.blocks(page):
        if block.file:
            (tmp_path / "work" / block.file).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            # The blank lines make a traceback point into the page.
            code = compile("\n" * (block.line - 1) + block.text, page, "exec")
            if block.runs:
                try:
                    exec(code, names)
                except ModuleNotFoundError as error:
                    if error.name not in ("distributed", "dask", "jax"):
                        raise
                    pytest.skip(f"needs {error.name}")
        elif block.language == "sh" and block.runs:
            for line in commands(block):
                run_command(line)


@pages
def test_commands_parse_and_scripts_exist_even_where_they_are_not_run(page):
    for block in manual.blocks(page):
        for line in commands(block) if block.language == "sh" else ():
            if script := BENCHMARK.match(line):
                assert (manual.ROOT / script[1]).is_file(), line
            for words in simple_commands(line.removeprefix("uv run ")):
                if words[:1] == ["dicast"]:
                    app.parse_args(words[1:], print_error=False, exit_on_error=False)


@pages
def test_links_lead_somewhere(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in manual.links(page)
        if not path.exists() or (anchor and anchor not in manual.anchors(path))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    readme, *others = manual.PAGES
    assert set(others) - {path for path, _ in manual.links(readme)} == set()


def test_the_sites_navigation_has_every_page_once():
    navigation = manual.read(manual.ROOT / "mkdocs.yml").split("\nnav:\n")[1]
    listed = re.findall(r"(?<=[ \[])[\w-]+\.md", navigation)
    assert sorted(listed) == sorted(["index.md", *(page.name for page in manual.PAGES[1:])])


def test_the_pages_that_the_source_names_exist():
    sources = (manual.ROOT / "src").rglob("*.py")
    named = {name for path in sources for name in re.findall(r"docs/\S+?\.md", manual.read(path))}
    assert {name for name in named if not (manual.ROOT / name).is_file()} == set()


def named_in(text):
    """The words that stand as code in `text`."""
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", text))))


@pytest.mark.parametrize(
    "name", ["", ".Result", ".models", ".plots", ".crowdkit", ".mcmc", ".gp", ".mixtures"]
)
def test_the_api_page_lists_every_public_name(name):
    home = pkgutil.resolve_name(f"dicast{name}")
    public = getattr(home, "__all__", None) or [each for each in dir(home) if each[0] != "_"]
    page = manual.prose(manual.ROOT / "docs/api.md")
    section = page.split(f"## `dicast{name}`\n")[1].split("\n## ")[0]
    with_a_section = set(re.findall(r"## `dicast\.(\w+)`", page)) if home is dicast else set()
    assert set(public) - named_in(section) - with_a_section == set()


def test_every_model_and_every_keyword_of_fit_is_in_the_manual():
    models, options = (
        named_in(manual.prose(manual.ROOT / "docs" / page)) for page in ("models.md", "commands.md")
    )
    assert MODELS.keys() - models == set()
    assert dicast.fit.__kwdefaults__.keys() - options == set()
