"""The default recipe on part of libri-sides' background and dev sets, where plain systems are confidently wrong."""

import math
from itertools import pairwise

import numpy as np
import pytest

import kwfast
from kwfast.evaluation.metrics import measure
from tests.degradations import DEGRADATIONS, RATE, degraded, greeted
from tests.jobs import remade, scores, thinned, words_of
from tests.splices import area_under_roc, spliced

THRESHOLD = math.log(9.9)


@pytest.fixture(scope="module")
def few(corpus):
    kept = {entry.id for entry in corpus.select("dev")[::3]}
    return thinned(corpus, lambda entry: entry.set == "background" or entry.id in kept)


def false_accepts(model, corpus, folder):
    kwfast.score(model, corpus, folder)
    is_target = corpus.conditions["short"]["dev"].trials["is_target"]
    return (scores(folder, "short.dev").filter(~is_target)["llr"] > THRESHOLD).mean()


def test_it_beats_the_peers(corpus, folder):
    is_target = corpus.conditions["short"]["dev"].trials["is_target"].to_numpy()
    found = measure(scores(folder, "short.dev")["llr"].to_numpy(), is_target)
    assert found.eer < 0.09 and found.cllr < found.min_cllr + 0.06


@pytest.mark.parametrize("name", ["low-passed at 2.5 kHz", "high-passed at 800 Hz", "white noise at 0 dB"])
def test_one_unfamiliar_channel_does_not_make_strangers_alike(model, few, tmp_path, name):
    assert false_accepts(model, degraded(few, "dev", "short", DEGRADATIONS[name]), tmp_path) < 0.02


def test_nor_does_one_greeting(model, few, tmp_path):
    assert false_accepts(model, greeted(few, "dev", "short"), tmp_path) < 0.02


def test_the_evidence_finds_a_strangers_stretches(model, voices):
    speakers, areas = [sides for sides in voices.values() if len(sides) > 2][:15], []
    for own, other in pairwise(speakers):
        test, foreign = spliced(own[-1], other[0])
        areas.append(area_under_roc(model.verify(own[0], test).evidence, foreign))
    assert np.mean(areas) > 0.75


def test_a_phrase_is_told_from_other_words_and_digits_are_read_out(model, voices):
    sides, llrs = [side for own in voices.values() for side in own[:2]], []
    known = model.enroll(sides[0])
    for side, other in pairwise(sides):
        own, others = words_of(side)[10:16], words_of(other)[20:26]
        for words in (own, others):
            test = kwfast.Side(side.path, start=own[0][1], end=own[-1][2], text=[word for word, _, _ in words])
            llrs.append(model.verify(known, test).text_llr)
    assert np.mean(np.array(llrs[::2]) > 0) > 0.9 and np.mean(np.array(llrs[1::2]) < 0) > 0.9
    assert [word for word, _, _ in model.align(kwfast.Side(sides[0].path, text="40-7"))] == ["four", "zero", "seven"]


def test_word_times_of_a_trimmed_file_or_another_channel_are_not_used(model, voices):
    own, other = list(voices.values())[:2]
    samples = own[1].read_audio()[0]
    trimmed = remade(own[1], np.roll(samples, -2 * RATE))
    foreign = remade(own[1], words=[word for word in words_of(other[0]) if word[2] < len(samples) / RATE])
    for side in (trimmed, foreign):
        result = model.verify(own[0], side)
        assert result.scores["hmm_supervector"] is None and result.llr > 0 and "do not fit" in result.warnings[-1]


def test_a_test_recording_among_the_impostors_keeps_its_lead(model, corpus):
    impostors = set(model.scorers["hmm_supervector"].impostor_recordings)
    leads = []
    for enrolled, test in zip(corpus.select("background")[:60:5], corpus.select("background")[1:60:5], strict=True):
        if enrolled.speaker == test.speaker and test.side.recording_digest() in impostors:
            leads.append(model.verify(enrolled.side, test.side).scores["hmm_supervector"])
    assert len(leads) > 3 and np.mean(leads) > 3


def test_unlisted_callers_seldom_raise_an_alarm(model, voices, tmp_path):
    listed, others = dict(list(voices.items())[:8]), list(voices.values())[8:]
    callers = kwfast.WatchList(tmp_path / "callers.h5", model)
    callers.enroll_many({name: sides[0] for name, sides in listed.items()})
    answers = callers.identify([side for sides in others for side in sides[:3]], false_alarm_rate=0.1)
    assert answers[0].rate_supported and np.mean([answer.name is not None for answer in answers]) <= 0.2
    answers = callers.identify([sides[-1] for sides in listed.values()], false_alarm_rate=0.1)
    assert sum(answer.name == name for answer, name in zip(answers, listed, strict=True)) >= 5
