import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.pav_rocch import PAV, ROCCH
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

from kwfast.errors import InputError
from kwfast.evaluation.metrics import Costs, measure


@given(
    seed=st.integers(0, 10**6),
    targets=st.integers(1, 300),
    nontargets=st.integers(1, 2000),
    lead=st.floats(-2, 8),
    decimals=st.sampled_from([0, 1, 9]),
)
def test_measures_agree_with_llreval(seed, targets, nontargets, lead, decimals):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat([1, 0], [targets, nontargets]))
    scores = (rng.normal(size=len(labels)) + lead * labels).round(decimals)
    found = measure(scores, labels)
    expected = scoreslabels_2_eer_cllr_mincllr(scores, labels)
    assert (found.eer, found.cllr, found.min_cllr) == pytest.approx(expected, abs=1e-5)
    misses, false_accepts = ROCCH(PAV(scores, labels)).Pmiss_Pfa()
    assert found.min_dcf == pytest.approx((misses + 9.9 * false_accepts).min())


@pytest.mark.parametrize(("scores", "eer"), [([0] * 8, 0.5), ([1, 2, 2, 3, 0, 1, 2, 2], 0.375)])
def test_ties_give_one_answer_in_any_row_order(scores, eer):
    scores, labels = np.array(scores), np.arange(8) < 4
    for order in list(permutations(range(8)))[::397]:
        assert measure(scores[list(order)], labels[list(order)]).eer == pytest.approx(eer)


def test_actual_dcf_counts_errors_at_the_bayes_threshold():
    scores, labels = [3, 2, 2.4, 5, 2.3, 0, 0, -1, 1], np.arange(9) < 4
    assert Costs().threshold == pytest.approx(math.log(9.9))
    assert measure(scores, labels).act_dcf == pytest.approx(1 / 4 + 9.9 / 5)
    assert measure(scores, labels, Costs(0.9, 1, 1)).act_dcf == pytest.approx(1)


def test_empty_cells_are_ties_at_the_median():
    labels = np.arange(7) < 3
    found = measure([np.nan, 4, 1, np.nan, 2, 0, 3], labels)
    assert vars(found) == vars(measure([2, 4, 1, 2, 2, 0, 3], labels)) | {"empty": 2}


def test_an_empty_column_is_no_evidence():
    found = measure([np.nan] * 3, [True, False, False])
    assert (found.eer, found.cllr, found.min_cllr, found.act_dcf, found.empty) == pytest.approx((0.5, 1, 1, 1, 3))


def test_huge_scores_do_not_overflow():
    assert measure([-1e4, -1e4], [True, False]).cllr == pytest.approx(1e4 / math.log(2) / 2)


def test_millions_of_trials_give_the_textbook_rate():
    labels = np.arange(3_500_000) % 10 == 0
    scores = np.random.default_rng(0).normal(size=len(labels)) + 2 * labels
    assert measure(scores, labels).eer == pytest.approx(0.158655, abs=0.002)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([1, 2], [True, True], "no non-target"),
        ([], [], "no target"),
        ([1, 2], [True], "one length"),
        ([1, np.inf], [True, False], "infinite"),
        ([1, 2, 3], [True, False, None], "label"),
        ([1, 2], [1, -1], "label"),
    ],
)
def test_unusable_trials_are_refused(scores, labels, message):
    with pytest.raises(InputError, match=message):
        measure(scores, labels)


@pytest.mark.parametrize("setting", [{"p_target": 0}, {"p_target": math.nan}, {"c_miss": -1}, {"c_fa": math.inf}])
def test_impossible_costs_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Costs(**setting)
