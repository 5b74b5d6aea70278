import base64
import html
import os
import re
import shutil
import subprocess
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from support import fit_quietly, quietly

import dicast
from dicast._data.columns import RaterColumns
from dicast._data.findings import (
    FeatureSummary,
    ModelFindings,
)
from dicast._data.posterior import Mixing
from dicast._io.storage import StoredFit

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
SCRIPT, IMAGE = "<script>a()</script>", "<img src=x onerror=a()>"
RATERS = [SCRIPT, "$x^2$ or $\\frac{", '"><b id="b">', "猫 & co\x0b"]
CLASSES = ["$5 to $10", "</td><i>", "{{ 7 * 7 }}"]


@pytest.fixture(scope="module")
def awkward(fitted):
    """A fit with latent features and gold, under names that hold markup and dollar signs."""
    ratings, posterior, about = fitted._fit
    items = [f"{IMAGE}{item}" for item in ratings.items]
    gold = np.where(np.arange(len(items)) < 40, posterior.labels.classes[:, 0], -1).astype(np.int32)
    names = {"items": items, "raters": [*RATERS, *"abcdefgh"], "classes": CLASSES}
    ratings = ratings.with_item_columns(
        name=names["items"], gold=gold, text=["</small><u>$1 < $2"] * len(items)
    )
    ratings = replace(ratings, by_rater=RaterColumns(names["raters"]), classes=names["classes"])
    return dicast.Result(
        fitted._fit._replace(ratings=ratings, about=replace(about, warnings=[SCRIPT]))
    )


@pytest.fixture(scope="module")
def page(awkward):
    return awkward.report()


def test_users_text_stays_text_in_the_page_and_its_figures(page):
    assert not re.search(r"<(script|b id|i>|u>|img src=x)|https?://", page)
    for text in (*RATERS[:3], *CLASSES, IMAGE, "</small><u>$1 < $2"):
        assert text in html.unescape(page)
    figures = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)"', page)]
    assert len(figures) == 6
    written = {text for svg in figures for text in ElementTree.fromstring(svg).itertext()}
    assert written >= {*RATERS[:3]}


def in_a_browser(page, first, text, folder):
    """Whether `first` is on the first screen and the page fits its width; the injected elements,
    the images that loaded and all images; and whether `text` is shown."""
    # The page allows no script, so it is measured from the page around its frame.
    probe = """<iframe width=1280 height=720 srcdoc="%s"></iframe><script>onload = () => {
        const page = frames[0].document, all = name => [...page.querySelectorAll(name)];
        document.title = [
            all("%s").map(part => part.getBoundingClientRect().bottom < 720).join(" "),
            page.documentElement.scrollWidth <= 1280,
            all("script, i, u, #b").length,
            all("img").filter(image => image.naturalWidth > 0).length,
            all("img").length,
            page.body.innerText.includes("%s"),
        ].join(" ");
    }</script>"""
    path = folder / "probe.html"
    path.write_text('<meta charset="utf-8">' + probe % (html.escape(page), first, text), "utf-8")
    quiet = "gpu quic background-networking component-update sync"
    flags = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet.split())]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *flags, f"--user-data-dir={folder}", "--dump-dom", path.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    return re.search("<title>((true|false).*?)</title>", shown)[1]


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_in_a_browser_the_verdict_is_on_the_first_screen_and_nothing_is_injected(page, tmp_path):
    found = in_a_browser(page, "#shares, #verdict", "$5 to $10", tmp_path)
    assert found == "true true true 0 6 6 true"


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
@pytest.mark.parametrize("verb", ["fit", "score", "rank"])
def test_in_a_browser_a_leaderboard_comes_first_and_its_names_stay_text(verb, tmp_path):
    rng, names = np.random.default_rng(0), np.array([*RATERS[:3], *CLASSES, IMAGE])
    item, rater = np.indices((140, 3)).reshape(2, -1)
    rows = {"item": item, "rater": names[rater], "label": (rng.random(420) < item % 7 / 7) * 1}
    table, options = pl.DataFrame({**rows, "<u>": names[item % 7]}), {"group": "<u>"}
    if verb == "rank":
        table = table.rename({"<u>": "left"}).with_columns(right=names[(item + 1 + item % 2) % 7])
        table, options = (
            table.with_columns(label=pl.when(label=1).then("left").otherwise("right")),
            {},
        )
    page = quietly(getattr(dicast, verb), table, **options).report()
    found = in_a_browser(page, "#leaderboard .board", "</td><i>", tmp_path).split()
    assert (found[0], *found[-5:-3], found[-1]) == ("true", "true", "0", "true")
    assert found[-2] == found[-3]
    assert page.index('id="leaderboard"') < page.index('id="raters"')


def test_a_stored_fit_shows_the_same_page_with_its_text_in_a_notebook(tmp_path):
    ratings = pl.DataFrame({"item": "a", "rater": ["x", "y"], "label": [1, 2], "text": "R&D"})
    fit_quietly(ratings, model="majority").save(tmp_path)
    frame = dicast.load(tmp_path)._repr_html_()
    inside = html.unescape(
        re.fullmatch(r'<iframe [^>]*sandbox[^>]*srcdoc="([^"]*)"></iframe>', frame)[1]
    )
    assert inside.replace("about:srcdoc#", "#") == (tmp_path / "report.html").read_text("utf-8")
    assert "R&amp;D" in inside


def test_the_page_stays_small_however_many_and_long_the_names():
    rng = np.random.default_rng(0)
    item = np.arange(30_000) // 6
    columns = {"item": item, "rater": rng.integers(2000, size=len(item))}
    columns |= {"label": (item + rng.integers(3, size=len(item))) % 60, "text": item}
    ratings = pl.DataFrame(columns).select(pl.all().cast(pl.String) + "<" * 500)
    assert len(fit_quietly(ratings, model="majority").report().encode()) < 2_000_000


def test_one_rating_makes_a_page():
    assert "nothing can be learned" in fit_quietly([["a"]], model="majority").report()


def test_the_plots_are_figures(awkward, simulated, fitted):
    for name in dicast.plots.__all__:
        assert isinstance(getattr(dicast.plots, name)(awkward), Figure)
    figure = dicast.plots.confusions(awkward, [RATERS[1]])
    figure.draw_without_rendering()
    expected = awkward.confusions.filter(rater=RATERS[1])["probability"].to_numpy().reshape(3, 3)
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), expected)
    claimed, realised = (
        dicast.plots.reliability(fitted, simulated.truth).axes[0].lines[1].get_data()
    )
    assert realised[0] < realised[-1] <= 1
    assert claimed[0] < claimed[-1]
    with pytest.raises(dicast.InputError, match="Pass a truth"):
        dicast.plots.reliability(fitted)
    with pytest.raises(dicast.InputError, match="No rater is called 'zed'"):
        dicast.plots.confusions(fitted, ["zed"])


def test_the_page_says_what_features_gave_and_shows_items_without_ratings(monkeypatch):
    monkeypatch.setattr("dicast._report.page._image", lambda draw: "")
    ratings, posterior, about = fit_quietly([[0, 0], [0, 1], [1, 1]], model="majority")._fit
    ratings = ratings.take_ratings(np.array([0, 1, 4, 5])).map_rows(
        lambda rows: replace(rows, rater=np.array([0, 1, 0, 1], np.int32))
    )
    given = {"columns": 7, "items": 3, "without": 0, "unrated": 1, "anchors": 3, "exact": True}
    given |= {
        "agreement": 0.75,
        "baseline": 0.5,
        "unrated_confidence": 0.5,
        "amplitude": 1,
        "length": 1,
    }
    found = dicast.Result(
        StoredFit(
            ratings,
            replace(posterior, findings=ModelFindings(features=FeatureSummary(**given))),
            about,
        )
    )
    for words in ("7 columns of features", "<b>75%</b>", "1 item that nobody rated", "no ratings"):
        assert words in found.report()
    assert found.summary["krippendorff_alpha"] == 1
    assert found._findings.digest.labels.overturned.tolist() == [0]


def test_the_labels_of_a_figure_stay_inside_it(awkward):
    raters = ["W" * 30, *awkward._fit.ratings.raters[1:]]
    fit = awkward._fit._replace(
        ratings=replace(awkward._fit.ratings, by_rater=RaterColumns(raters))
    )
    for name in dicast.plots.__all__:
        with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
            figure = getattr(dicast.plots, name)(dicast.Result(fit))
            figure.draw_without_rendering()
            drawn = figure.get_tightbbox()
        assert (drawn.min >= 0).all()
        assert (drawn.max <= figure.get_size_inches()).all()


@pytest.mark.parametrize(("model", "sampled"), [("auto", 0), ("dawid-skene", 0), ("ibcc", 1)])
def test_only_a_sampled_fit_is_said_to_have_chains(model, sampled, simulated):
    result = fit_quietly(simulated.ratings, model=model, sweeps=60)
    section = result.report().split("<h3>Convergence</h3>")[1].split("</section>")[0]
    assert ("R-hat" in section, "optimized" in section) == (sampled, not sampled)
    assert dicast.plots.traces(result).axes[0].get_xlabel() == ("draw" if sampled else "iteration")


def test_the_sampled_part_of_an_optimized_fit_shows_its_rhat(simulated):
    result = fit_quietly(simulated.ratings)
    posterior = result._fit.posterior
    quantities = posterior.convergence.quantities | {"amplitude": Mixing(1.23, 45.0)}
    changed = replace(posterior, convergence=posterior.convergence._replace(quantities=quantities))
    page = dicast.Result(result._fit._replace(posterior=changed)).report()
    assert re.findall(r'<tr><td>([a-z ]+)</td><td class="number">([\d.-]+)<', page) == [
        ("amplitude", "1.23")
    ]
