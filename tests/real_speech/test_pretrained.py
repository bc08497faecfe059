"""The pretrained model and the recipe `neural`, with the real encoder in KWFAST_ENCODER, on dev speakers."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr

import kwfast
from kwfast import Side
from kwfast.corpus.reading import read_corpus
from tests.encoder.conftest import encoder  # noqa: F401
from tests.encoder.test_source import FORBID_NETWORK
from tests.scenes import RATE, conversation, owner_of

pytestmark = pytest.mark.usefixtures("encoder")


@pytest.fixture(scope="module")
def pretrained():
    return kwfast.pretrained()


@pytest.fixture(scope="module")
def phrases(shared):
    """The entries of each of ocean-phrases' dev speakers, at 16 kHz. The first are small children."""
    speakers = {}
    for entry in read_corpus(shared / "ocean-phrases").select("dev"):
        speakers.setdefault(entry.speaker, []).append(
            replace(entry, side=Side(entry.side.path, **entry.side.information))
        )
    return list(speakers.values())


def spoken(entries, rate=16000):
    samples = np.concatenate([entry.side.read_audio()[0] for entry in entries])
    return Side(soxr.resample(samples, 16000, rate), rate=rate)


@pytest.mark.parametrize(("enrolled_rate", "test_rate"), [(8000, 8000), (16000, 8000), (22050, 48000)])
def test_it_tells_speakers_apart_at_any_rate(pretrained, phrases, enrolled_rate, test_rate):
    speakers = [pretrained.enroll(spoken(own[:3], enrolled_rate)) for own in phrases[-5:]]
    tests = [spoken(own[3:6], test_rate) for own in phrases[-5:]]
    same = list(map(pretrained.verify, speakers, tests))
    others = list(map(pretrained.verify, speakers, tests[1:] + tests[:1]))
    assert np.median([result.llr for result in same]) > 2.3
    assert max(result.llr for result in others) < 0
    assert same[0].warnings == []


def test_it_uses_the_band_above_4_khz(pretrained, phrases):
    wide, wider, narrow = (pretrained.embed(spoken(phrases[0][:2], rate)) for rate in (16000, 44100, 8000))
    assert wide @ narrow < 0.8 < 0.95 < wide @ wider


def test_more_speech_gives_stronger_evidence(pretrained, phrases):
    def mean_llr(seconds):
        pairs = [
            [Side(entry.side.path, end=min(seconds, entry.side.duration())) for entry in own[:2]]
            for own in phrases[-8:]
        ]
        return np.mean([pretrained.verify(*pair).llr for pair in pairs])

    assert 0 < mean_llr(1.8) < mean_llr(10)


def test_a_copy_of_the_enrolment_is_no_evidence(pretrained, phrases):
    assert pretrained.verify(spoken(phrases[0][:3]), spoken(phrases[0][:3], 8000)).reason == "shared_audio"


def test_calibrate_adapts_it_and_a_watch_list_follows_without_its_files(pretrained, phrases, tmp_path):
    listed = kwfast.WatchList(tmp_path / "list.h5", pretrained)
    listed.enroll_many({own[0].speaker: spoken(own[:3]) for own in phrases[-3:]})
    name, test = phrases[-1][0].speaker, spoken(phrases[-1][3:6])
    before, answer = listed.verify(name, test), kwfast.WatchList(tmp_path / "list.h5").identify(test)
    assert answer.candidates[0] == (name, pytest.approx(before.llr, abs=1e-4))

    kwfast.calibrate(pretrained, kwfast.Corpus(entry for own in phrases[-23:-3] for entry in own[:3]), tmp_path / "own")
    adapted = kwfast.load(tmp_path / "own/model.h5")
    assert "generic" not in adapted.description["Calibration"]
    assert listed.rebuild(adapted) == {}
    after = listed.verify(name, test)
    assert after.scores["encoder_cosine"] == before.scores["encoder_cosine"]
    assert abs(after.scores["encoder_wccn"] - before.scores["encoder_wccn"]) > 1e-3
    assert after.scores == pytest.approx(adapted.verify(spoken(phrases[-1][:3]), test).scores, abs=1e-5)
    assert after.llr > 1


def test_the_neural_recipe_trains_on_ten_speakers(phrases):
    entries = (replace(entry, set="background") for own in phrases[-12:-2] for entry in own[:4])
    model = kwfast.train(kwfast.Corpus(entries), "neural")
    speakers = [model.enroll([entry.side for entry in own[:3]]) for own in phrases[-17:-12]]
    llr = np.array([[model.verify(speaker, own[5].side).llr for own in phrases[-17:-12]] for speaker in speakers])
    assert np.median(llr.diagonal()) > 0 > np.median(llr[~np.eye(5, dtype=bool)])


def test_compare_opens_no_connection(pretrained, phrases, tmp_path):
    paths = [tmp_path / "a.wav", tmp_path / "b.flac"]
    for path, entries in zip(paths, (phrases[0][:3], phrases[0][3:6]), strict=True):
        soundfile.write(path, *spoken(entries).read_audio())
    variables = {name: value for name, value in os.environ.items() if name not in ("CI", "KWFAST_ENCODER")}
    options = ["--encoder", os.environ["KWFAST_ENCODER"], "--p-target", "0.1", "--json"]
    script = FORBID_NETWORK + "from kwfast.cli.main import main; main()"
    found = json.loads(
        subprocess.check_output([sys.executable, "-c", script, "compare", *paths, *options], env=variables)
    )
    assert (found["decision"], found["model"]) == ("accept", pretrained.identity)
    assert found["llr"] == pytest.approx(pretrained.verify(*map(Side, paths)).llr, abs=1e-4)


def test_the_encoder_tells_apart_talkers_who_share_a_channel(pretrained, phrases):
    voices = [np.hstack([soxr.resample(*entry.side.read_audio(), RATE) for entry in own]) for own in phrases[-8:]]
    assert all({turn.talker for turn in pretrained.talkers(Side(voice, rate=RATE))} == {"1"} for voice in voices)
    found = []
    for first, second in pairwise(voices):
        call, owners = conversation([first[: 20 * RATE], second[: 10 * RATE]], [6, 3])
        result = pretrained.verify(Side(second[10 * RATE :], rate=RATE), Side(call, rate=RATE))
        found.append(result.llr > 0 and result.talker is not None and owner_of(result.talker, owners)[0] == 1)
    assert sum(found) >= 5
