"""Everyday damage to both recordings of a trial. The damage here is not the augmentation's own code."""

import io
import math
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import butter, lfilter, sosfilt

import kwfast
from kwfast.evaluation.metrics import measure
from tests.real_speech.test_calibration_faults import all_against_all, sessions_apart

RATE, THRESHOLD = 8000, math.log(9.9)


def coded(samples, **settings):
    soundfile.write(file := io.BytesIO(), 0.5 * samples / abs(samples).max(), RATE, **settings)
    return soundfile.read(io.BytesIO(file.getvalue()))[0]


def in_a_car(samples):
    rumble = lfilter([1], [1, -0.9], np.random.default_rng(int(abs(samples).argmax())).normal(size=len(samples)))
    return samples + 0.3 * samples.std() * rumble / rumble.std()


SHARED = {"GSM": lambda samples: coded(samples, format="WAV", subtype="GSM610"), "a car": in_a_car}
HARMLESS = {
    "resampled": lambda samples: soxr.resample(soxr.resample(samples, RATE, 22_050), 22_050, RATE),
    "the telephone band": lambda samples: sosfilt(butter(6, [280, 3450], "band", fs=RATE, output="sos"), samples),
    "MP3": lambda samples: coded(samples, format="MP3", compression_level=0.5),
}


@pytest.fixture(scope="module")
def pairs(voices):
    """The first 20 s of two sessions of each woman."""
    women = (sessions_apart(sides) for sides in voices.values() if sides[0].information["gender"] == "f")
    return [[side.read_audio()[0][: 20 * RATE] for side in pair] for pair in women if pair]


def changed(pairs, change):
    return [[kwfast.Side(change(samples), rate=RATE) for samples in pair] for pair in pairs]


def cllr(targets, others):
    return measure(np.append(targets, others), np.arange(len(targets) + len(others)) < len(targets)).cllr


@pytest.mark.parametrize("name", SHARED)
def test_a_shared_codec_or_noise_does_not_make_strangers_alike(model, pairs, tmp_path, name):
    targets, others = all_against_all(model, changed(pairs, SHARED[name]), tmp_path)
    assert np.mean(others > THRESHOLD) <= 0.02 and cllr(targets, others) < 0.85


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_audio_gives_evidence(model, pairs, tmp_path, name):
    targets, others = all_against_all(model, changed(pairs, HARMLESS[name]), tmp_path)
    assert np.mean(targets != 0) > 0.8 and cllr(targets, others) < 0.93  # 0.1.0 gave that at best


def test_two_recordings_of_three_seconds_are_better_than_no_answer(model, pairs, tmp_path):
    cuts = [changed(pairs, lambda samples, at=at: samples[at * RATE : (at + 3) * RATE]) for at in (2, 7, 12, 16)]
    targets, others = map(np.concatenate, zip(*(all_against_all(model, cut, tmp_path) for cut in cuts), strict=True))
    assert np.mean(others > THRESHOLD) <= 0.02 and cllr(targets, others) < 1


@pytest.mark.parametrize("speakers", [31, 10_000])
def test_a_wildly_unfamiliar_channel_gives_no_evidence_however_many_speakers_calibrated(model, pairs, speakers):
    """Dropping every other sample folds the spectrum over, and lifts strangers' scores past any true speaker's."""
    many = replace(model, calibration=replace(model.calibration, speakers=speakers))
    (one, _), (other, _) = changed(pairs[:2], lambda samples: np.repeat(samples[::2], 2))
    result = many.verify(one, other)
    assert result.scores["gmm_supervector"] > 8
    assert (result.usable, result.llr, result.reason) == (False, 0, "unfamiliar_audio")
    assert any("share a channel" in warning for warning in result.warnings)
