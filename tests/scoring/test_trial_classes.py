from itertools import product

import numpy as np
import pytest

from kwfast.corpus.information import is_english
from kwfast.errors import InputError
from kwfast.scoring.trial_classes import trial_classes

TEL, MIC = {"gender": "f", "channel_type": "tel"}, {"gender": "f", "channel_type": "mic"}


@pytest.mark.parametrize("scheme", ["12", "4"])
def test_the_papers_schemes_have_as_many_classes_as_their_names_say(scheme):
    sides = [
        {"gender": gender, "language": language, "channel_type": channel}
        for gender, language, channel in product("mf", ["eng", "fra"], ["tel", "mic"])
    ]
    models, tests = np.array([(m, t) for m, t in product(range(8), repeat=2) if m // 4 == t // 4]).T
    assert len(set(trial_classes(scheme, [[side] for side in sides], sides, models, tests))) == int(scheme)


@pytest.mark.parametrize(
    ("scheme", "enrolment", "test", "expected"),
    [
        ("12", [TEL, TEL], TEL, "english f tel-tel"),
        ("12", [TEL], MIC, "english f tel-mic"),
        ("12", [TEL, MIC], TEL, "english f tel-mic"),
        ("12", [MIC, MIC | {"language": "deu"}], MIC, "non-english f mic-mic"),
        ("12", [TEL], {}, "english f unknown"),
        ("12", [TEL], TEL | {"gender": "m"}, "english mixed tel-tel"),
        ("12", [{}], {}, "english unknown unknown"),
        ("4", [MIC], TEL, "english tel-mic"),
        ("4", [MIC], TEL | {"language": "deu"}, "non-english"),
        (("channel_type", "room"), [TEL, MIC], TEL | {"room": "a"}, "channel_type=mixed/tel room=unknown/a"),
        ((), [TEL], MIC, "all"),
    ],
)
def test_one_trial(scheme, enrolment, test, expected):
    assert trial_classes(scheme, [enrolment], [test], [0], [0]).tolist() == [expected]


def test_trials_follow_their_indices():
    classes = trial_classes("4", [[MIC], [TEL]], [TEL, TEL, MIC], [1, 0, 0, 1], [1, 2, 0, 2])
    assert [name.split()[1] for name in classes] == ["tel-tel", "mic-mic", "tel-mic", "tel-mic"]
    assert trial_classes("12", [], [], [], []).shape == (0,)


def test_english_has_several_spellings():
    assert all(is_english({"language": name}) for name in ["en", "ENG", "en-GB", "en_us", "English", ""])
    assert not any(is_english({"language": name}) for name in ["ben", "french", "enm"])


def test_an_unknown_scheme_is_refused():
    with pytest.raises(InputError, match="'7'"):
        trial_classes("7", [], [], [], [])
