import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.backend.folds import speaker_folds
from kwfast.errors import InputError


def all_pairs(speakers):
    names = np.array([f"s{number}" for number in range(speakers)] * 2)
    return np.repeat(names, len(names)), np.tile(names, len(names))


@given(speakers=st.integers(7, 25), folds=st.integers(3, 8))
def test_training_never_meets_a_held_out_speaker(speakers, folds):
    models, tests = all_pairs(speakers)
    for training, held_out in speaker_folds(models, tests, folds):
        assert {*models[training], *tests[training]}.isdisjoint({*models[held_out], *tests[held_out]})
        assert 0 < np.count_nonzero(models[training] == tests[training]) < len(training)


@given(trials=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=60), folds=st.integers(3, 12))
def test_every_trial_is_held_out_once(trials, folds):
    splits = speaker_folds(*np.reshape(trials, (-1, 2)).T, folds)
    assert sorted(trial for _, held_out in splits for trial in held_out) == list(range(len(trials)))


@pytest.mark.parametrize(("speakers", "unseen_trials"), [(2, False), (3, True)])
def test_too_few_speakers_still_leave_both_kinds_to_train_on(speakers, unseen_trials):
    models, tests = all_pairs(speakers)
    for training, held_out in speaker_folds(models, tests, 5):
        assert 0 < np.count_nonzero(models[training] == tests[training]) < len(training)
        assert set(training).isdisjoint(held_out) == unseen_trials


@pytest.mark.parametrize(("tests", "folds", "message"), [(["a"], 5, "shapes"), (["a", "b"], 2, "at least 3")])
def test_bad_input_is_named(tests, folds, message):
    with pytest.raises(InputError, match=message):
        speaker_folds(["a", "b"], tests, folds)
