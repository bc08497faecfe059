import io
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr

import kwfast
from kwfast.calibration.calibration import bounded
from kwfast.corpus.reading import read_corpus
from tests.jobs import QUICK, after, remade, scores, words_of

RATE = 8000
TIMES = np.arange(8 * RATE) / RATE
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIMES))
BEAT = TIMES % 1 < 0.6
NOT_SPEECH = {
    "silence": np.zeros(len(TIMES)),
    "noise": NOISE,
    "bursts of noise": NOISE * (BEAT + 0.01),
    "a tone": 0.3 * np.sin(2 * np.pi * 440 * TIMES),
    "beeps": 0.3 * np.sin(2 * np.pi * 1000 * TIMES) * BEAT + NOISE / 100,
    "a buzzer": 0.3 * np.sign(np.sin(2 * np.pi * 120 * TIMES)) * BEAT + NOISE / 100,
    "one sample": NOISE[:1],
}


@pytest.fixture(scope="module")
def pair(simulated_sides):
    return simulated_sides["eval00-0"], simulated_sides["eval00-1"]


@pytest.mark.parametrize("name", ["short.dev", "short.eval", "multi.eval"])
def test_verify_gives_the_runs_number(simulated_corpus, simulated_sides, finished_run, default_model, name):
    condition, set_name = name.split(".")
    enrolments = read_corpus(simulated_corpus).conditions[condition][set_name].enrolments
    for row in scores(finished_run, name).sample(6, seed=0).iter_rows(named=True):
        speaker = default_model.enroll(simulated_sides[id] for id in enrolments[row["model"]])
        result = default_model.verify(speaker, simulated_sides[row["side"]])
        assert result.llr == pytest.approx(row["llr"], abs=1e-3)
        assert result.scores["hmm_supervector"] == pytest.approx(row["hmm_supervector"], abs=1e-3)


def test_a_result_has_an_interval_a_log10_value_and_a_decision(default_model, pair):
    result = default_model.verify(*pair)
    assert result.interval[0] < result.llr < result.interval[1]
    assert 10**result.log10_lr == pytest.approx(math.exp(result.llr))
    even = 1 / (1 + math.exp(result.llr))  # the prior at which both decisions cost the same
    assert result.accepts(even * 1.01) and not result.accepts(even * 0.99)


def test_the_llr_is_bounded_by_the_calibration_speakers():
    raw = np.linspace(-60, 60, 1201)
    few, many = bounded(raw, 8), bounded(raw, 800)
    assert abs(few).max() == pytest.approx(math.log(8 * 7)) and abs(many).max() > 13
    assert (np.diff(few) > -1e-12).all() and abs(np.diff(few, 2)).max() < 0.01
    np.testing.assert_allclose(many[abs(raw) < 5], raw[abs(raw) < 5], atol=1e-3)


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_what_is_not_speech_gives_no_confident_score(default_model, pair, name):
    sound, other = (kwfast.Side(samples, rate=RATE) for samples in (NOT_SPEECH[name], NOT_SPEECH[name][::-1]))
    for enrolled, test in ((pair[0], sound), (sound, pair[0]), (sound, other)):
        result = default_model.verify(enrolled, test)
        assert abs(result.llr) < 0.5 and result.warnings
        assert sum(word.share for word in result.evidence) + sum(result.remainder.values()) == pytest.approx(result.llr)


def test_a_fraction_of_a_second_gives_no_confident_score(default_model, pair):
    start = words_of(pair[1])[2][1]
    result = default_model.verify(pair[0], remade(pair[1], segments=[(start, start + 0.4)]))
    assert abs(result.llr) < 0.5 and "speech" in result.warnings[0]


def test_a_recording_against_itself_is_no_evidence_in_any_encoding(default_model, pair):
    samples, rate = pair[0].read_audio()
    soundfile.write(encoded := io.BytesIO(), soxr.resample(samples[123:] / 2, rate, 16000), 16000, format="OGG")
    for copy in (pair[0], kwfast.Side(encoded.getvalue())):
        result = default_model.verify(pair[0], copy)
        assert abs(result.llr) < 0.1 and any("also in the enrolment" in warning for warning in result.warnings)


def test_a_shared_greeting_is_left_out(default_model, simulated_sides):
    greeting, _ = simulated_sides["dev02-0"].read_audio()
    one, other = simulated_sides["eval00-0"], simulated_sides["eval02-0"]
    result = default_model.verify(after(greeting, one), after(greeting, other))
    assert result.test_seconds == pytest.approx(default_model.verify(one, other).test_seconds, abs=1)
    assert result.llr < 1


def test_a_recording_is_never_its_own_impostor(simulated_corpus, simulated_sides):
    enrolled, test = simulated_sides["background00-0"], simulated_sides["background00-1"]
    model = kwfast.train(simulated_corpus, QUICK)
    (trial,) = model.trials(model.enroll(enrolled).enrolments, model.utterances([remade(test)]))
    support = set(model.scorers["gmm"].impostor_recordings[trial.enrolments.models["gmm"][0].support.values])
    assert simulated_sides["background00-2"].recording_digest() in support
    assert not support & {enrolled.recording_digest(), test.recording_digest()}


def test_sides_without_word_times_are_scored_by_the_systems_that_need_none(default_model, pair):
    result = default_model.verify(pair[0], remade(pair[1], words=None))
    assert result.scores["hmm_supervector"] is None
    assert result.llr > 0


def test_word_times_that_lie_in_silence_are_not_used(default_model, pair):
    samples, _ = pair[1].read_audio()
    late = remade(pair[1], np.concatenate([np.zeros(len(samples)), samples]))
    result = default_model.verify(pair[0], late)
    assert result.scores["hmm_supervector"] is None and "do not fit" in result.warnings[-1]


def test_segments_select_who_is_scored(default_model, simulated_sides, pair):
    stranger, _ = simulated_sides["eval02-0"].read_audio()
    call, turn = after(stranger, pair[1]), len(stranger) / RATE
    own, other = (default_model.verify(pair[0], remade(call, segments=[span])) for span in ((turn, 99), (0, turn)))
    assert own.llr > other.llr + 2 and all(word.start >= turn for word in own.evidence)


def test_a_side_given_twice_counts_once(default_model, pair):
    quieter = remade(pair[0], 0.9 * pair[0].read_audio()[0])
    assert default_model.verify([pair[0], pair[0], quieter], pair[1]).llr == pytest.approx(
        default_model.verify(*pair).llr, abs=1e-4
    )


def test_two_stretches_of_one_recording_both_count(default_model, pair):
    halves = [remade(pair[0], segments=[span]) for span in ((0, 3), (3, 9))]
    whole = default_model.verify(*pair).enrolled_seconds
    assert default_model.verify(halves, pair[1]).enrolled_seconds == pytest.approx(whole, abs=0.05)


def test_a_misspelt_argument_is_not_taken_for_side_information():
    with pytest.raises(kwfast.InputError, match="did you mean the argument 'segments'"):
        kwfast.Side("call.wav", segment=(0, 2))


def test_higher_rates_are_resampled_and_lower_ones_refused(default_model, pair):
    samples, rate = pair[1].read_audio()
    higher = remade(pair[1], soxr.resample(samples, rate, 44_100), rate=44_100)
    assert default_model.verify(pair[0], higher).llr == pytest.approx(default_model.verify(*pair).llr, abs=0.5)
    with pytest.raises(kwfast.InputError, match="6000 Hz, below the model's 8000"):
        default_model.verify(pair[0], remade(pair[1], rate=6000))


def test_a_speaker_of_another_model_is_refused(simulated_corpus, default_model, pair):
    with pytest.raises(kwfast.InputError, match="another model"):
        default_model.verify(kwfast.train(simulated_corpus, QUICK).enroll(pair[0]), pair[1])


@pytest.mark.parametrize("given", [[], "a.wav", ["a.wav"], None])
def test_what_is_not_a_side_is_named(default_model, given):
    with pytest.raises(kwfast.InputError, match=r"kwfast\.Side"):
        default_model.enroll(given)


def test_threads_share_a_model(default_model, pair):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: default_model.verify(*pair).llr, range(8)))
    assert found == pytest.approx([default_model.verify(*pair).llr] * 8, abs=1e-4)


def test_a_used_model_saves_and_loads_whole(default_model, pair, tmp_path):
    expected = default_model.verify(*pair)
    default_model.save(tmp_path / "copy.h5")
    copy = kwfast.load(tmp_path / "copy.h5")
    assert copy.identity == default_model.identity and copy.verify(*pair) == expected


def test_without_evidence_a_result_gives_the_reason(default_model, pair):
    cases = {
        "no_speech": kwfast.Side(np.zeros(9000), rate=RATE),
        "shared_audio": pair[0],
        "other_language": remade(pair[1], language="de-AT"),
    }
    for code, side in cases.items():
        result = default_model.verify(pair[0], side)
        assert (result.usable, result.reason, result.llr, result.interval) == (False, code, 0, (0, 0))
        assert not result.accepts(0.99) and json.loads(json.dumps(result.as_dict()))["reason"] == code
    usual = default_model.verify(pair[0], remade(pair[1], language="en-GB"))
    assert usual.usable and usual.reason is None and usual.llr == default_model.verify(*pair).llr


def test_a_misspelt_key_or_value_of_side_information_is_named(simulated_corpus, pair):
    def in_a_room(entry):
        return replace(entry, side=remade(entry.side, room="office" if entry.id[-1] in "01" else "kitchen"))

    corpus = kwfast.Corpus(map(in_a_room, read_corpus(simulated_corpus).select()))
    model = kwfast.train(corpus, QUICK | {"fusions": {"llr": {"classes": ["room"]}}})
    with pytest.raises(kwfast.InputError, match="'rooms'; did you mean 'room'"):
        model.enroll(remade(pair[0], rooms="office"))
    result = model.verify(pair[0], remade(pair[1], room="kitchn"))
    assert "calibration saw no room 'kitchn'; did you mean 'kitchen'?" in result.warnings
    assert result.llr == pytest.approx(model.verify(*pair).llr)
