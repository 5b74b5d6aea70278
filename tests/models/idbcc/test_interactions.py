import numpy as np
import pytest
from geweke import categorical
from support import fit_quietly

import dicast
from dicast.models import IdBCC

MODEL = IdBCC(interactions=True, variance_shape=10, variance_scale=10)


def planted(interaction, seed):
    """One feature fools the first half of the raters, and one helps the second. An item with both
    is easier for all of them by `interaction` more.
    """
    rng, first = np.random.default_rng(seed), np.arange(30) < 15
    truth, has = rng.integers(3, size=1000), rng.random((1000, 2)) < 0.3
    skill = np.where(first, 2.5, 0.3 + 2.5 * has[:, 1:]) + interaction * has.all(axis=1)[:, None]
    right, next_class = np.eye(3)[truth][:, None], np.eye(3)[(truth + 1) % 3][:, None]
    logits = skill[..., None] * right + 2.5 * (has[:, :1] & first)[..., None] * next_class
    return categorical(rng, logits), has


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("interaction", [0.0, 1.0])
@pytest.mark.thorough
def test_a_planted_interaction_is_recovered_and_none_is_invented(interaction, seed):
    answers, has = planted(interaction, seed)
    result = fit_quietly(answers, model=MODEL)
    found = result.latent_features.drop("item")
    likeness = np.corrcoef(has.T, found.to_numpy().T)[:2, 2:]
    assert likeness.max(axis=1).min() > 0.8
    names = sorted(found.columns[index] for index in likeness.argmax(axis=1))
    (pair,) = (pair for pair in result.summary["interactions"] if pair["features"] == names)
    assert pair["interaction"] == pytest.approx(interaction, abs=0.35)
    assert (pair["low"] > 0) == (interaction > 0)


def test_they_are_off_by_default_and_need_exact_births(fitted):
    assert "interactions" not in fitted.summary
    with pytest.raises(dicast.InputError, match="births"):
        IdBCC(interactions=True, births="taylor")
