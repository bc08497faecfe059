from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import soundfile

from kwfast.corpus.simulate import write_simulated_corpus
from kwfast.corpus.simulated_speech import RATE, Voice, speak
from kwfast.errors import InputError

TINY = {"background_speakers": 1, "dev_speakers": 2, "eval_speakers": 0, "sides_per_speaker": 2, "seconds": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    write_simulated_corpus(folder)
    return folder


def table(path):
    return pl.read_csv(path, separator="\t")


def ctm(folder):
    return [line.split() for line in (folder / "words.ctm").read_text().splitlines()]


def test_the_seed_decides_every_byte(tmp_path):
    def contents(name, seed):
        write_simulated_corpus(tmp_path / name, seed=seed, **TINY)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*")) if path.is_file()]

    assert contents("a", 1) == contents("b", 1) != contents("c", 2)


def test_keywords_are_frequent_and_a_few_words_are_unlisted(folder):
    words = [word for side, *_, word in ctm(folder) if side.startswith("background")]
    counts = Counter(words) + Counter(map(" ".join, pairwise(words)))
    assert min(counts[keyword] for keyword in ["you know", "uh-huh", "i mean", "anyway", "yep", "really"]) >= 20
    listed = {line.split()[0] for line in (folder / "lexicon.txt").read_text().splitlines()}
    assert 60 <= len(set(words)) <= 100
    assert 1 <= len(set(words) - listed) <= 5


def test_word_times_are_where_the_sound_is(folder):
    samples, rate = soundfile.read(folder / "audio/dev00-0.wav")
    inside = np.zeros(len(samples), dtype=bool)
    for side, _, start, duration, _ in ctm(folder):
        if side == "dev00-0":
            inside[round(float(start) * rate) :][: round(float(duration) * rate)] = True
    assert 0.6 < inside.mean() < 0.95
    assert samples[inside].std() > 5 * samples[~inside].std()


@pytest.mark.parametrize(("condition", "enrolled"), [("short", 1), ("multi", 3)])
def test_labels_follow_speakers_and_no_side_meets_itself(folder, condition, enrolled):
    speakers = dict(table(folder / "sides.tsv").select("side", "speaker").rows())
    enrolments = table(folder / f"conditions/{condition}/eval.enroll.tsv")
    assert set(enrolments.group_by("model").len()["len"]) == {enrolled}
    pairs = table(folder / f"conditions/{condition}/eval.trials.tsv").join(enrolments, on="model")
    assert set(pairs["label"]) == {"target", "nontarget"}
    for _, test, label, side in pairs.rows():
        assert test != side
        assert (speakers[test] == speakers[side]) == (label == "target")


@pytest.mark.parametrize("gender", "fm")
def test_a_voice_is_heard_at_its_pitch(gender):
    rng = np.random.default_rng(0)
    voice = Voice.draw(rng, gender)
    samples, _ = speak(rng, voice, "mic", 5)
    frames = samples[: len(samples) // 400 * 400].reshape(-1, 400).astype(float)
    loud = frames[frames.std(axis=1) > samples.std()]
    periods = [20 + np.correlate(frame, frame, "full")[399 + 20 :].argmax() for frame in loud]
    assert RATE / np.median(periods) == pytest.approx(voice.pitch, rel=0.1)


@pytest.mark.parametrize("size", [{"sides_per_speaker": 1}, {"dev_speakers": -1}, {"seconds": float("nan")}])
def test_impossible_sizes_are_refused(tmp_path, size):
    with pytest.raises(InputError, match="simulated corpus"):
        write_simulated_corpus(tmp_path, **size)
