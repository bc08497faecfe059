import io
import pickle

import numpy as np
import pytest
import soundfile

import kwfast.frontend.fingerprint
from kwfast.frontend.features import analyse
from kwfast.frontend.fingerprint import FingerprintIndex
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import resample
from tests.acoustic.instruction_sets import AVAILABLE
from tests.frontend.signals import RATE, band_passed, noisy, talk


@pytest.fixture(params=["all speech", "anchors"])
def index_of(request, monkeypatch):
    """Builds an index as it is for a few recordings, and as it is for thousands."""
    if request.param == "anchors":
        monkeypatch.setattr(kwfast.frontend.fingerprint, "_SMALL_INDEX", 0)
    return FingerprintIndex


def codes(samples, rate=RATE):
    return analyse(Signal(samples, rate), [], pitch=False).fingerprint


def encoded(samples, container, subtype):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, subtype, format=container)
    file.seek(0)
    return soundfile.read(file)


COPIES = {
    "same": lambda samples: (samples, RATE),
    "mu-law": lambda samples: encoded(samples, "WAV", "ULAW"),
    "GSM": lambda samples: encoded(samples, "WAV", "GSM610"),
    "Opus": lambda samples: encoded(samples, "OGG", "OPUS"),
    "resampled": lambda samples: (resample(samples, RATE, 22050), 22050),
    "half a frame late": lambda samples: (samples[40:], RATE),
    "quiet, narrow and noisy": lambda samples: (noisy(0.01 * band_passed(samples, 300, 2500), 20), RATE),
}


@pytest.mark.parametrize("copy", COPIES)
def test_finds_a_copy(sides, index_of, copy):
    index = index_of(side.analysis.fingerprint for side in sides)
    for number in (0, 11, 22):
        found = index.matches(codes(*COPIES[copy](sides[number].samples[: 10 * RATE])))
        assert list(found) == [number]
        assert found[number][0][sides[number].analysis.speech[: len(found[number][0])].nonzero()].mean() > 0.95
        assert not found[number][1][1050:].any()


@pytest.mark.parametrize("seconds", [2, 3, 5, 10])
def test_finds_a_shared_greeting_and_little_else(sides, index_of, seconds):
    for number in range(0, 8, 2):
        start = 80 * sides[number].words[0, 0]
        greeting = sides[number].samples[start : start + seconds * RATE]
        first, second = (side.samples[: 15 * RATE] for side in (sides[number + 8], sides[number + 16]))
        stored = codes(noisy(np.concatenate([greeting, first]), 30, seed=1))
        query = codes(noisy(np.concatenate([second[: 3 * RATE + 33], greeting, second[3 * RATE :]]), 30, seed=2))
        for mask, at in zip(index_of([stored]).matches(query)[0], (300, 0), strict=True):
            assert mask[at : at + 100 * seconds].mean() > 0.7
            assert mask.sum() < 100 * seconds + 100


@pytest.mark.parametrize("corpus", ["sides", "phrases"])
def test_the_same_speaker_or_the_same_words_never_match(request, index_of, corpus):
    fingerprints = [side.analysis.fingerprint for side in request.getfixturevalue(corpus)]
    index = index_of(fingerprints)
    for number, fingerprint in enumerate(fingerprints):
        assert index.matches(fingerprint).keys() <= {number}


def test_digital_silence_is_not_shared_audio(index_of):
    first, second = (codes(np.pad(talk(5, seed)[0], 10 * RATE)) for seed in (1, 2))
    assert list(index_of([first, second]).matches(first)) == [0]


def test_every_holder_of_a_greeting_is_found(index_of):
    greeting, rest = codes(noisy(talk(4)[0], 30)), np.zeros(200, np.uint32)
    index = index_of(np.concatenate([rest[:number], greeting]) for number in range(200))
    found = index.matches(greeting)
    assert sorted(found) == list(range(200))
    assert all(stored[number + 50 : number + 300].all() for number, (_, stored) in found.items())


def test_a_sound_that_repeats_without_end_is_all_shared(index_of):
    beeps = codes(noisy(np.tile(talk(2)[0], 150), 60))
    query, stored = index_of([beeps]).matches(beeps)[0]
    assert query.mean() > 0.99
    assert stored.mean() > 0.99


def test_empty_fingerprints_and_pickling(index_of):
    empty, spoken = codes(np.zeros(0)), codes(noisy(talk(3)[0], 30))
    index = pickle.loads(pickle.dumps(index_of([empty, spoken[:3], spoken])))
    assert list(index.matches(spoken)) == [2]
    assert index.matches(empty) == index_of([]).matches(spoken) == {}


@pytest.mark.parametrize("instruction_set", AVAILABLE)
def test_codes_follow_their_definition(monkeypatch, instruction_set):
    monkeypatch.setenv("KWFAST_INSTRUCTION_SET", instruction_set)
    power = np.random.default_rng(0).exponential(size=(777, 129)).astype(np.float32)
    speech = np.arange(777) % 100 < 70
    corners = np.linspace(250, 2300, 35)
    weights = [np.interp(np.linspace(0, 4000, 129), corners[band : band + 3], [0, 1, 0]) for band in range(33)]
    bands = np.pad(power @ np.transpose(weights), ((7, 7), (0, 0)), mode="edge")
    growth = np.log([bands[t + 7 : t + 15].sum(axis=0) / bands[t : t + 8].sum(axis=0) for t in range(777)])
    contrast = growth[:, :-3] - growth[:, 3:]
    bits = kwfast.frontend.fingerprint.fingerprint(power, speech, RATE)[:, None] >> np.arange(32) & 1
    assert (bits[:, :30] == (contrast > 0))[np.abs(contrast) > 1e-4].all()
    np.testing.assert_array_equal(bits[:, 30], speech)
    np.testing.assert_array_equal(np.flatnonzero(bits[:, 31] & speech) // 12, np.unique(np.flatnonzero(speech) // 12))
