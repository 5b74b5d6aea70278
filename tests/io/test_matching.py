import numpy as np
import polars as pl
import pytest
from support import quietly

import dicast
from dicast._io import matching


@pytest.mark.parametrize("hashes", [2**63, 3])
def test_texts_come_in_order_of_appearance_even_if_their_hashes_collide(monkeypatch, hashes):
    real = matching._hashes
    monkeypatch.setattr(matching, "_hashes", lambda column: real(column) % np.uint64(hashes))
    column = pl.Series(np.random.default_rng(0).integers(40, size=200)).cast(pl.String)
    texts, code = matching.Distinct.of(column)
    assert texts.to_list() == list(dict.fromkeys(column))
    assert texts.gather(code).to_list() == column.to_list()


def warnings_of_alike_names(verb, **columns):
    result = quietly(verb, pl.DataFrame(columns))
    return result, [text for text in result.summary["warnings"] if "kept apart" in text]


@pytest.mark.parametrize("verb", [dicast.fit, dicast.score])
@pytest.mark.parametrize("other", ["ANN", "ann.", "\uff41nn", "anna"])
def test_raters_with_nearly_the_same_name_stay_apart_with_a_warning(verb, other):
    columns = {"item": [1, 1, 2, 2, 3, 3], "rater": ["ann", other] * 3, "label": [1, 1, 2, 2, 1, 2]}
    result, found = warnings_of_alike_names(verb, **columns)
    assert set(result.raters["rater"]) == {"ann", other}
    assert [repr(other) in text for text in found] == ([] if other == "anna" else [True])


def test_so_do_contestants_and_their_judges():
    pairs = {"winner": ["gpt", "GPT", "b", "b"], "loser": ["b", "b", "gpt", "GPT"]}
    _, found = warnings_of_alike_names(dicast.rank, **pairs, rater=["ann", "Ann"] * 2)
    contestants, raters = found
    assert "contestants" in contestants
    assert "'GPT', 'gpt'" in contestants
    assert "'Ann', 'ann'" in raters
