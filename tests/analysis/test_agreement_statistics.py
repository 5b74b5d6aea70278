import numpy as np
import pytest
from support import fit_quietly

from dicast._analysis.agreement import SharedErrors, count_shared_errors

_ = None
# Four observers of twelve units, from Krippendorff's "Computing Krippendorff's Alpha-Reliability".
OBSERVERS = [
    [1, 2, 3, 3, 2, 1, 4, 1, 2, _, _, _],
    [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, _, 3],
    [_, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, _],
    [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, _],
]


@pytest.mark.parametrize(("ordinal", "alpha"), [(False, 0.743), (True, 0.815)])
def test_krippendorffs_own_example(ordinal, alpha):
    result = fit_quietly(list(zip(*OBSERVERS, strict=True)), model="majority", ordinal=ordinal)
    assert result.summary["krippendorff_alpha"] == pytest.approx(alpha, abs=5e-4)


@pytest.mark.parametrize("answers", [[[1, 1], [1, 1]], [[1, _], [_, 2]]])
def test_alpha_may_be_undefined(answers):
    assert fit_quietly(answers, model="majority").summary["krippendorff_alpha"] is None


def test_only_the_raters_who_share_mistakes_are_named():
    rng = np.random.default_rng(0)
    wrong = rng.random((400, 12)) < 0.2
    wrong[:200, 7] = wrong[:200, 3]
    ratings = fit_quietly(wrong.astype(int), model="majority")._fit.ratings
    counts = count_shared_errors(ratings, ratings.split_items(np.zeros(400, np.int32)))
    errors = SharedErrors(counts)
    ((first, second),) = errors.significant_pairs
    assert {ratings.raters[counts.raters[each]] for each in (first, second)} == {3, 7}
    assert errors.correlation[first, second] == pytest.approx(np.corrcoef(wrong.T)[3, 7])
