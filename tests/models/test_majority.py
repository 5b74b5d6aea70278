import pytest
from support import fit_quietly


def test_probabilities_are_the_votes_and_half_a_rating(ratings_file):
    result = fit_quietly(ratings_file, model="majority")
    assert result.labels.row(0) == pytest.approx(("b", "cat", 2.25 / 3.5, 2.25 / 3.5, 1.25 / 3.5))
    assert result.raters["accuracy"].to_list() == pytest.approx([4.6 / 5, 4.6 / 5, 2.6 / 4])


def test_a_tie_goes_to_the_commoner_class_and_then_to_the_first():
    def winner(answers):
        return fit_quietly(answers, model="majority").labels["label"][0]

    assert winner([["a", "b"], ["b", "b"]]) == "b"
    assert winner([["b", "a"]]) == "a"
    assert winner([["10", "9"]]) == "9"
