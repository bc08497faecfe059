import io
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr

import kwfast
from tests.jobs import quick
from tests.scenes import RATE, conversation, level, melody, owner_of


@pytest.fixture(scope="module")
def audio(simulated_sides):
    return lambda id, seconds=6: np.resize(level(simulated_sides[id].read_audio()[0]), round(seconds * RATE))


@pytest.fixture(scope="module")
def speaker(default_model, audio):
    return default_model.enroll(kwfast.Side(audio("eval00-0"), rate=RATE))


def streamed(model, speaker, call, size=None, **options):
    stream = model.stream(speaker, **{"rate": RATE} | options)
    for first in range(0, len(call), size or len(call)):
        stream.feed(call[first : first + (size or len(call))])
    return stream.result()


def verified(model, speaker, call, rate=RATE, **information):
    return model.verify(speaker, kwfast.Side(call, rate=rate, **information))


def test_a_short_call_gets_verifys_result_at_any_time(default_model, speaker, audio):
    call, stream = audio("eval00-1"), default_model.stream(speaker, rate=RATE, channel_type="tel")
    for piece in (b"", [], np.zeros(0)):
        stream.feed(piece)
    assert (stream.result().llr, stream.result().reason, stream.seconds) == (0, "no_speech", 0)
    for end, piece in zip((2, 4, 6), np.split(call, 3), strict=True):
        stream.feed(piece)
        expected = verified(default_model, speaker, call[: end * RATE], channel_type="tel")
        assert stream.result().as_dict() == expected.as_dict() and stream.seconds == end
    assert stream.result().usable and stream.result() is stream.result()


@pytest.mark.parametrize(("encoding", "subtype"), [("µ-law", "ULAW"), ("PCMA", "ALAW"), ("pcm16", "PCM_16")])
def test_bytes_give_the_result_of_a_file_in_that_coding(default_model, speaker, audio, encoding, subtype):
    raw, wav = io.BytesIO(), io.BytesIO()
    for file, format in ((raw, "RAW"), (wav, "WAV")):
        soundfile.write(file, audio("eval00-1"), RATE, subtype, format=format)
    expected = default_model.verify(speaker, kwfast.Side(wav))
    for coded in (raw.getvalue(), bytearray(raw.getvalue()), raw.getbuffer(), np.frombuffer(raw.getvalue(), np.uint8)):
        assert streamed(default_model, speaker, coded, 161, encoding=encoding) == expected


def test_arrays_of_any_type_may_be_mixed_and_reused(default_model, speaker, audio):
    call, stream = (audio("eval00-1") * 2**15).astype(np.int16), default_model.stream(speaker, rate=RATE)
    first, second, third = np.split(call.copy(), 3)
    for piece in (first, second / 2**15, third[:, None].astype(np.int32) << 16):
        stream.feed(piece)
        piece[:] = 0
    assert stream.result() == verified(default_model, speaker, call)


@pytest.mark.parametrize(
    ("piece", "message"),
    [
        (b"\xff" * 160, "bytes do not say how they are coded"),
        (np.ones(160, np.uint8), "bytes do not say how they are coded"),
        (np.ones((160, 2)), "one channel"),
        (np.full(160, np.nan), "NaN"),
        ("call.wav", "cannot be given as str"),
        (None, "cannot be given as NoneType"),
        (0.5, "one channel"),
    ],
)
def test_a_bad_piece_is_refused_and_changes_nothing(default_model, speaker, piece, message):
    stream = default_model.stream(speaker, rate=RATE)
    with pytest.raises(kwfast.InputError, match=message):
        stream.feed(piece)
    assert stream.seconds == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 4000}, "below the model's 8000 Hz"),
        ({"rate": 10**9}, "Hz"),
        ({"rate": "8000"}, "whole number"),
        ({"rate": RATE, "encoding": "opus"}, "mulaw"),
        ({"rate": RATE, "codec": "mulaw"}, "encoding"),
        ({"rate": RATE, "words": "call.ctm"}, "takes no 'words'"),
        ({"rate": RATE, "chanel_type": "tel"}, "channel_type"),
    ],
)
def test_bad_settings_are_refused_at_the_start(default_model, speaker, options, message):
    with pytest.raises(kwfast.InputError, match=message):
        default_model.stream(speaker, **options).feed(b"\xff")


@pytest.mark.parametrize(("caller", "rate"), [("eval00-1", RATE), ("eval01-1", RATE), ("eval00-1", 11025)])
def test_a_long_call_agrees_with_verify(default_model, speaker, audio, caller, rate):
    call = soxr.resample(audio(caller, 110), RATE, rate)
    result, expected = streamed(default_model, speaker, call, rate=rate), verified(default_model, speaker, call, rate)
    assert result.usable and result.llr == pytest.approx(expected.llr, abs=0.3)
    assert result.test_seconds == pytest.approx(expected.test_seconds, rel=0.02)
    assert result.evidence == [] and sum(result.remainder.values()) == result.llr and json.dumps(result.as_dict())


def test_neither_the_pieces_nor_looks_from_another_thread_change_the_result(default_model, speaker, audio):
    call, stream = audio("eval00-1", 90), default_model.stream(speaker, rate=RATE)
    with ThreadPoolExecutor(1) as pool:
        looks = []
        for number, piece in enumerate(np.split(call, np.sort(np.random.default_rng(0).integers(0, len(call), 999)))):
            stream.feed(piece)
            looks += [pool.submit(stream.result)] if number % 300 == 299 else []
    assert all(look.result().usable for look in looks)
    assert stream.result() == streamed(default_model, speaker, call) and stream.seconds == 90


def test_a_talker_is_remembered_through_hold_music(default_model, speaker, audio):
    call = np.concatenate([melody(70), audio("eval00-1", 24), melody(70)])
    assert not streamed(default_model, speaker, call[: 69 * RATE]).usable
    result, expected = streamed(default_model, speaker, call), verified(default_model, speaker, call)
    assert result.usable and result.test_seconds == pytest.approx(expected.test_seconds, rel=0.02)
    assert result.scores == pytest.approx(expected.scores, abs=0.1)


def test_talkers_are_followed_from_block_to_block(default_model, speaker, audio):
    call, owners = conversation([audio("eval01-1", 72), audio("eval00-1", 48)], [6, 4])
    result, expected = streamed(default_model, speaker, call), verified(default_model, speaker, call)
    owner, share = owner_of(result.talker, owners)
    assert (owner, result.talker.name) == (1, "2") and share > 0.9
    assert result.talker.seconds == pytest.approx(expected.talker.seconds, rel=0.05)
    assert result.llr == pytest.approx(expected.llr, abs=0.3) and "the likest, talker 2" in result.warnings[0]


def test_a_replay_of_the_enrolment_is_no_evidence_however_long(default_model, speaker, audio):
    result = streamed(default_model, speaker, audio("eval00-0", 110))
    assert (result.llr, result.reason) == (0, "shared_audio")


def test_shared_audio_is_cut_where_it_straddles_two_blocks(default_model, audio):
    greeting, rest = np.split(audio("eval03-1"), 2)
    call = np.concatenate([np.resize(rest, 59 * RATE), greeting, np.resize(rest, 48 * RATE)])
    speaker = kwfast.Side(greeting, rate=RATE)
    results = streamed(default_model, speaker, call), verified(default_model, speaker, call)
    cut, expected = (float(result.warnings[0].partition(" s of the test's speech")[0]) for result in results)
    assert cut == pytest.approx(expected, abs=0.3) and expected > 2


def test_a_caller_who_is_among_the_impostors_is_scored_without_that_recording(default_model, speaker, audio):
    call = np.concatenate([audio("background00-0", 60), np.zeros(50 * RATE, np.float32)])
    expected = verified(default_model, speaker, call)
    assert streamed(default_model, speaker, call).scores == pytest.approx(expected.scores, abs=0.2)


def test_a_recipe_that_scores_frames_and_finds_no_talkers(simulated_corpus, audio):
    model = kwfast.train(
        simulated_corpus, quick(scorer="likelihood", length_norm=False, nap="none") | {"segment": False}
    )
    known, call = kwfast.Side(audio("eval00-0"), rate=RATE), audio("eval00-1", 90)
    result = streamed(model, known, call)
    assert result.usable and result.llr == pytest.approx(verified(model, known, call).llr, abs=0.3)


def test_memory_stops_growing(default_model, speaker, audio):
    stream, piece, sizes = default_model.stream(speaker, rate=RATE), audio("eval00-1", 120), []
    tracemalloc.start()
    for _ in range(3):
        stream.feed(piece)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < piece.nbytes / 10
