import numpy as np
import pytest

from kwfast.asr import recognition
from kwfast.asr.recognition import RATE, recognise
from tests.asr.tones import assert_heard, hear_tones, tones


def talk(count, step):
    return [(str(3 + number % 20), 1 + step * number, 1.4 + step * number) for number in range(count)]


@pytest.mark.parametrize("rate", [8000, 44100])
def test_a_long_recording_is_cut_between_words(rate, monkeypatch):
    monkeypatch.setattr(recognition, "_DETECTION_FRAMES", 3000)
    said = talk(100, 0.7)
    [(_, found)] = recognise([("long", tones(said, 72.005, rate), rate)], hear_tones, batch=2)
    assert_heard(found, said)


def test_pauses_are_left_out_and_recordings_share_batches():
    said, batches = talk(10, 9), []

    def recogniser(pieces):
        batches.append([len(piece) / RATE for piece in pieces])
        return hear_tones(pieces)

    found = dict(recognise([(name, tones(said, 90), 8000) for name in "abc"], recogniser, batch=2))
    assert batches == [pytest.approx([10, 10], abs=1), pytest.approx([10], abs=1)]
    for name in "abc":
        assert_heard(found[name], said)


@pytest.mark.parametrize("samples", [np.zeros(0), np.ones(100), np.zeros(80_000), tones([], 10)])
def test_without_speech_the_recogniser_is_not_asked(samples):
    assert list(recognise([("quiet", samples, 8000)], pytest.fail)) == [("quiet", [])]


def test_a_piece_on_which_the_recogniser_gets_stuck_is_tried_in_parts():
    def recogniser(pieces):
        return [words if len(words) < 12 else None for words in hear_tones(pieces)]

    said = talk(40, 0.7)
    audio = [("side", tones(said, 30), 8000)]
    assert_heard(dict(recognise(audio, recogniser))["side"], said)
    assert dict(recognise(audio, lambda pieces: [None] * len(pieces))) == {"side": []}
