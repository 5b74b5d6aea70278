"""For one seed, every rater model gives the labels that it gave when they were recorded.

The records are of release 1dfb213, except that of `auto`, whose method has changed since. That of
`idbcc` is of its Gibbs sampler alone, which was the default then.

The last bits of a probability depend on the processor, so there is a tolerance. It is far below
what another seed, another order of the random draws or another prior would change. A model's record
changes only when its results are meant to, and is then replaced by that part of the output of

    python tests/test_recorded_labels.py
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from surface import MODELS, NEURAL

import dicast

pytestmark = pytest.mark.filterwarnings("ignore::dicast.DicastWarning")

FOLDER = Path(__file__).with_name("fixtures") / "recorded-1dfb213"
TOLERANCE, NEURAL_TOLERANCE = 1e-7, 1e-4  # the neural models train in 32 bits


def labels(model, seed=1):
    """Of 30 simulated items in three classes, each with five of six raters."""
    ratings, options = pl.read_csv(FOLDER / "ratings.csv"), {"chains": 2, "sweeps": 30}
    items = pl.read_csv(FOLDER / "items.csv")
    if model == "kos":  # it takes only two classes
        ratings = ratings.with_columns(pl.col("label").clip(0, 1))
    elif model == "gold-majority":
        options["gold"] = items.select("item", "label").head(10)
    elif model in NEURAL:
        options = {"features": items.drop("label"), "sweeps": 5}
    elif model == "idbcc":
        model = dicast.models.IdBCC(hamiltonian=False, warmup=0.4)
    result = dicast.fit(ratings, model=model, seed=seed, threads=1, progress=False, **options)
    found = result.labels.sort("item")
    return found["label"].to_list(), found.select(pl.col("^p_.*$")).to_numpy()


def recorded(model):
    return json.loads((FOLDER / "labels.json").read_text("utf-8"))[model]


@pytest.mark.parametrize("model", MODELS)
def test_the_labels_are_the_recorded_ones(model):
    if model in NEURAL:
        pytest.importorskip("jax")
    (found, probabilities), expected = labels(model), recorded(model)
    assert found == expected["labels"]
    tolerance = NEURAL_TOLERANCE if model in NEURAL else TOLERANCE
    np.testing.assert_allclose(probabilities, expected["probabilities"], rtol=0, atol=tolerance)


def test_another_seed_is_caught():
    gaps = labels("ibcc", seed=2)[1] - recorded("ibcc")["probabilities"]
    assert np.abs(gaps).max() > 100 * NEURAL_TOLERANCE


if __name__ == "__main__":
    lines = []
    for model in MODELS:
        found, probabilities = labels(model)
        record = {"labels": found, "probabilities": probabilities.round(9).tolist()}
        lines.append(f'"{model}": {json.dumps(record, separators=(",", ":"))}')
    print("{\n" + ",\n".join(lines) + "\n}")
