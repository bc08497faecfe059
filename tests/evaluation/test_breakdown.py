import json

import polars as pl
import pytest

from kwfast.errors import InputError
from kwfast.evaluation.breakdown import MOST_GROUPS, assess, assess_groups
from kwfast.evaluation.metrics import Costs, measure
from tests.evaluation.simulated_trials import simulated_trials


def test_each_group_is_judged_on_its_own_trials():
    trials = simulated_trials()
    groups = assess_groups(trials, "llr", trials["channel"], Costs())
    assert list(groups) == ["mic-mic", "tel-mic", "tel-tel"]
    for channel, result in groups.items():
        own = trials.filter(channel=channel)
        assert result.metrics == measure(own["llr"], own["is_target"])
        assert result.metrics.act_dcf == pytest.approx(result.miss_rate + 9.9 * result.false_accept_rate)
        assert result.intervals["eer"][0] < result.metrics.eer < result.intervals["eer"][1]


def test_an_empty_cell_takes_the_median_of_the_whole_column():
    trials = pl.DataFrame({"llr": [None, 0.0, 5.0, 6.0, 7.0], "is_target": [True, False, True, True, False]})
    first = assess_groups(trials, "llr", pl.Series([1, 1, 2, 2, 2]), Costs())["1"]
    assert (first.metrics.eer, first.metrics.empty, first.miss_rate) == (0, 1, 0)


def test_groups_of_one_kind_of_trial_keep_their_one_rate_and_unknown_values_come_last():
    trials = pl.DataFrame({"llr": [3.0, 0.0, 3.0, 3.0], "is_target": [True, True, False, False]})
    groups = assess_groups(trials, "llr", pl.Series(["z", "z", "", None]), Costs())
    found = [(name, result.miss_rate, result.false_accept_rate, result.metrics) for name, result in groups.items()]
    assert found == [("z", 0.5, None, None), ("", None, 1, None)]


def test_a_result_is_flat_json():
    record = json.loads(json.dumps(assess(simulated_trials(), "llr", Costs()).as_dict()))
    assert record.keys() >= {"eer", "min_dcf", "act_dcf", "cllr", "min_cllr", "empty", "intervals"}
    assert record["targets"] == 30 * 6 * 5


def test_too_many_groups_are_refused():
    with pytest.raises(InputError, match="'trial' has 10,001 different values"):
        assess_groups(pl.DataFrame(), "llr", pl.Series("trial", range(MOST_GROUPS + 1)), Costs())
