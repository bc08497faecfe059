from collections import Counter

import numpy as np
import pytest

import kwfast
from kwfast.api.evidence import Evidence
from tests.jobs import QUICK, remade, words_of


@pytest.fixture(scope="module")
def pair(simulated_sides):
    return simulated_sides["eval00-0"], simulated_sides["eval00-1"]


def test_the_words_and_the_timeline_add_up(default_model, pair):
    result = default_model.verify(*pair)
    assert [word[:3] for word in result.evidence] == [pytest.approx(word) for word in words_of(pair[1])]
    assert sum(word.share for word in result.evidence) + result.remainder["frames outside words"] == pytest.approx(
        result.llr
    )
    assert sum(word.share for word in result.evidence) > 0.7 * result.llr > 0
    assert sum(each.share for each in result.timeline) == pytest.approx(result.llr, abs=1e-4)


def test_words_speak_against_a_match_when_the_recording_does(default_model, simulated_sides):
    known = default_model.enroll(simulated_sides["eval00-0"])
    results = [default_model.verify(known, side) for id, side in simulated_sides.items() if id.startswith("dev")]
    sums = [sum(word.share for word in result.evidence) for result in results if result.llr < -1]
    assert len(sums) > 15 and max(sums) < 0


def test_without_words_the_evidence_is_the_timeline(default_model, pair):
    result = default_model.verify(pair[0], remade(pair[1], words=None))
    assert result.evidence == [("", *each) for each in result.timeline] != []
    assert result.word_totals == result.sound_totals == result.shared_words == []


def test_frames_share_out_all_of_a_score_but_its_bias(simulated_corpus, simulated_sides):
    system = {"units": ["gmm"], "tau": 4, "length_norm": True, "nap": "all"}
    model = kwfast.train(simulated_corpus, QUICK | {"systems": {"gmm": system}})
    enrolled = model.enroll(simulated_sides["eval00-0"]).enrolments
    for test in ("eval00-1", "eval02-1"):
        (trial,), models = model.trials(enrolled, model.utterances([simulated_sides[test]])), enrolled.models["gmm"]
        shares = model.scorers["gmm"].frame_scores(trial.tests, models, np.ones(1), [0])
        assert shares.sum() + models[0].biases[0] == pytest.approx(trial.score(model).scores["gmm"][0, 0], abs=1e-4)


def test_totals_and_the_words_that_the_enrolment_holds(default_model, pair, tmp_path):
    listed = kwfast.WatchList(tmp_path / "list.h5", default_model)
    listed.enroll("a", pair[0])
    result = kwfast.WatchList(tmp_path / "list.h5").verify("a", pair[1])
    enrolled, tested = ([word for word, _, _ in words_of(side)] for side in pair)
    assert result.shared_words == sorted({*enrolled} & {*tested}) != []
    repeated = sorted((word, count) for word, count in Counter(tested).items() if count > 1)
    assert [total[:2] for total in result.word_totals] == repeated != []
    sounds = Counter(
        sound for word in tested for sound in default_model.front_ends.aligner.sounds.inventory.spelling(word)
    )
    assert result.sound_totals and all(0 < total.tokens <= sounds[total.name] for total in result.sound_totals)


def test_the_margins_of_totals_cover_chance(default_model, pair):
    """Where every frame has the same expected share, and noise that lasts 30 ms."""
    (utterance,), rng, covered = default_model.utterances(pair[1:]), np.random.default_rng(0), []
    for _ in range(60):
        shares = 0.01 + rng.normal(size=len(utterance.speech)).repeat(3)[: len(utterance.speech)]
        evidence = Evidence(0, shares, utterance, np.zeros(0), default_model.front_ends.aligner, 1)
        covered += [abs(each.share - each.seconds) < each.margin for each in evidence.sound_totals()]
    assert 0.92 < np.mean(covered) < 0.98
