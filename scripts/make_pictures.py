"""Makes the manual's two pictures from dicast's own results. The second needs Chromium.

uv run python scripts/make_pictures.py
"""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from PIL import Image

import dicast

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLUE, ORANGE, GREY = "#0072b2", "#e69f00", "#8a929c"
SHOWN = 5


def save(source, name):
    Image.open(source).convert("RGB").quantize(128).save(DOCS / name, optimize=True)


def intervals(axes, table):
    for row, (low, score, high) in enumerate(table["score_low", "score", "score_high"].rows()):
        axes.plot([low, high], [row, row], color=BLUE, alpha=0.45, linewidth=4)
        axes.plot(score, row, "o", color=BLUE)


def draw_labels(axes, rng):
    right = rng.random((400, 5)) < [0.95, 0.9, 0.75, 0.65, 0.6]
    answers = np.where(right == (rng.random((400, 1)) < 0.5), "cat", "dog")
    labels = dicast.fit(answers, progress=False).labels.sort("p_cat", descending=True)
    shown = labels[[(labels["p_cat"] - p).abs().arg_min() for p in (0.99, 0.85, 0.6, 0.2, 0.03)]]
    axes.barh(range(SHOWN), shown["p_cat"], 0.6, color=BLUE)
    axes.barh(range(SHOWN), shown["p_dog"], 0.6, left=shown["p_cat"], color=ORANGE)
    for row, (label, confidence) in enumerate(shown["label", "confidence"].rows()):
        x, side, colour = (0.02, "left", "white") if label == "cat" else (0.98, "right", "black")
        axes.text(x, row, f"{label} {confidence:.1%}", ha=side, va="center", color=colour)
    axes.set_yticks(range(SHOWN), [" ".join(answers[item]) for item in shown["item"]])
    axes.set(xlim=(0, 1), xticks=[], xlabel="five answers, the best rater's first")


def draw_scores(axes, rng):
    truth = rng.uniform(2, 8, 200)
    answers = rng.normal(truth[:, None] + np.array([-1, 0, 1]), [0.6, 0.8, 1.2])
    answers = answers.round().clip(1, 10).astype(int)
    result = dicast.score(answers, gold=dict(enumerate(truth[:30])), progress=False)
    scores = result.scores[30:].sort("score", descending=True)
    intervals(axes, shown := scores[[10, 45, 85, 125, 160]])
    axes.set_yticks(range(SHOWN), [", ".join(map(str, answers[item])) for item in shown["item"]])
    axes.set_xlabel("three raters' marks, and the score")


def draw_ranking(axes, rng):
    names, skill = np.array([f"system {x}" for x in "ABCDE"]), np.array([0.3, 1.2, -1, 0.1, -0.5])
    left, right = np.array([rng.choice(SHOWN, 2, replace=False) for _ in range(400)]).T
    won = skill[left] - skill[right] + rng.logistic(size=400) > 0
    pairs = {"left": names[left], "right": names[right], "label": np.where(won, "left", "right")}
    intervals(axes, ranking := dicast.rank(pl.DataFrame(pairs), progress=False).ranking)
    axes.set_yticks(range(SHOWN), ranking["contestant"])
    axes.set_xlabel("strength, from 400 verdicts")


def three_questions():
    figure = Figure(figsize=(10, 2.3), layout="constrained")
    panels = {"Labels": draw_labels, "Scores": draw_scores, "Rankings": draw_ranking}
    for axes, (title, draw) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        draw(axes, np.random.default_rng(0))
        axes.set_title(title, loc="left", fontweight="bold")
        axes.set_ylim(SHOWN - 0.5, -0.5)
        axes.tick_params(left=False, color=GREY)
        axes.spines[["left", "top", "right"]].set_visible(False)
        axes.spines["bottom"].set_color(GREY)
    figure.get_layout_engine().set(wspace=0.08)
    figure.savefig(picture := io.BytesIO(), dpi=130)
    save(picture, "questions.png")


def report():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["dicast", "demo", "--out", f"{folder}/demo"], check=True)
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars"]
        shot = [f"--screenshot={folder}/page.png", "--window-size=1120,1250"]
        subprocess.run([*browser, *shot, f"{folder}/demo/report.html"], check=True)
        save(f"{folder}/page.png", "report.png")


if __name__ == "__main__":
    three_questions()
    report()
