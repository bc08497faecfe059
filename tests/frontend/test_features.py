from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kwfast.errors import InputError
from kwfast.frontend.cepstra import cepstral_map, filterbank
from kwfast.frontend.features import FrontEnd, analyse
from kwfast.frontend.signal import Signal
from tests.acoustic.instruction_sets import every_instruction_set  # noqa: F401
from tests.frontend import oracle
from tests.frontend.signals import RATE, noise, noisy, talk

SAMPLES = noisy(talk(8)[0], 30)
PLAIN = FrontEnd()
VARIED = [
    PLAIN,
    FrontEnd(wiener=True, normalise="warp"),
    FrontEnd(scale="linear", bend=2000, pitch=True, normalise="cmvn"),
]


def features(samples, frontend):
    analysis = analyse(Signal(samples, RATE), [frontend], pitch=frontend.pitch)
    return analysis.frames(frontend, analysis.speech)


def test_energies_are_kept_to_half_a_step_down_to_110_decibels():
    samples = np.pad(SAMPLES, RATE)
    analysis = analyse(Signal(samples, RATE), [PLAIN], pitch=False)
    energies = filterbank(PLAIN.bank(RATE), RATE, 129) @ oracle.power_spectrum(samples, RATE).T
    kept = analysis.peaks[PLAIN.spectrum] - 0.1 * analysis.depths[PLAIN.spectrum]
    np.testing.assert_allclose(kept, np.log(np.maximum(energies, 1e-11 * energies.max())), atol=0.0505)


@given(
    count=st.integers(1, 700),
    frontend=st.builds(
        FrontEnd,
        filters=st.sampled_from([33, 48]),
        cepstra=st.integers(1, 33),
        pitch=st.booleans(),
        deltas=st.lists(st.integers(1, 10), max_size=4).map(tuple),
        normalise=st.sampled_from(["none", "cms", "cmvn"]),
    ),
    warp=st.sampled_from([0.9, 1.0, 1.1]),
)
@example(count=700, frontend=FrontEnd(deltas=(10, 10, 10, 10), pitch=True), warp=1.0)
@example(count=241, frontend=FrontEnd(cepstra=1, deltas=()), warp=1.0)
def test_frames_agree_with_the_formulas(count, frontend, warp):
    analysis = analyse(Signal(SAMPLES[: 80 * count + 120], RATE), [frontend], pitch=True)
    speech = np.arange(count) % 5 > 1
    logs = analysis.peaks[frontend.spectrum] - 0.1 * analysis.depths[frontend.spectrum].T
    cepstra = logs @ cepstral_map(frontend.bank(RATE), frontend.cepstra, None, warp)
    expected = oracle.normalise(oracle.with_deltas(cepstra, frontend.deltas), speech, frontend.normalise)
    if frontend.pitch:
        hertz, periodicity = analysis.pitch
        voiced = np.flatnonzero(hertz)
        contour = np.interp(range(count), voiced, np.log(hertz[voiced] * warp / 150)) if len(voiced) else 0 * hertz
        expected = np.hstack([expected, oracle.with_deltas(np.column_stack([contour, periodicity]), frontend.deltas)])
    frames = analysis.frames(frontend, speech, warp)
    assert frames.dtype == np.float32 and frames.flags.c_contiguous
    np.testing.assert_allclose(frames, expected, rtol=1e-3, atol=1e-3 if count > 20 else 0.05)


def test_feature_warping_leaves_the_pitch_alone():
    raw, warped = (FrontEnd(cepstra=5, pitch=True, normalise=method) for method in ("none", "warp"))
    analysis = analyse(Signal(SAMPLES, RATE), [raw], pitch=True)
    before, after = (analysis.frames(frontend, analysis.speech) for frontend in (raw, warped))
    np.testing.assert_allclose(after[:, :10], oracle.warp(before[:, :10], analysis.speech), atol=1e-5)
    np.testing.assert_array_equal(after[:, 10:], before[:, 10:])


@pytest.mark.parametrize("frontend", VARIED)
@pytest.mark.parametrize("gain", [1e-5, 2**31])
def test_the_gain_does_not_matter(frontend, gain):
    assert np.abs(features(SAMPLES * gain, frontend) - features(SAMPLES, frontend)).mean() < 1e-3


def test_mean_subtraction_removes_a_fixed_channel():
    tilted, raw = SAMPLES + np.convolve(SAMPLES, [0.6, -0.6], "same"), FrontEnd(normalise="none")
    left, whole = (np.abs(features(tilted, frontend) - features(SAMPLES, frontend)).mean() for frontend in (PLAIN, raw))
    assert left < 0.2 * whole


@pytest.mark.parametrize(
    "samples",
    [
        *(noise(length) for length in (0, 1, 199, 200, 281, 1000)),
        np.zeros(RATE),
        np.ones(RATE),
        np.eye(1, RATE, 4000)[0],
        1e-25 * SAMPLES,
        np.pad(SAMPLES[RATE : RATE + 1500], RATE),
    ],
    ids=[
        *(f"{length} samples" for length in (0, 1, 199, 200, 281, 1000)),
        "silence",
        "constant",
        "click",
        "faint",
        "blip",
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_audio_gives_finite_features(samples):
    analysis = analyse(Signal(samples, RATE), VARIED, pitch=True)
    assert np.isfinite(astuple(analysis.quality)).all()
    for frontend in VARIED:
        frames = analysis.frames(frontend, analysis.speech)
        assert frames.shape == (max(len(samples) - 120, 0) // 80, 40 + 4 * frontend.pitch)
        assert np.isfinite(frames).all()


def test_only_the_kept_spans_count():
    loud_stranger = np.concatenate([SAMPLES, SAMPLES + 5 * talk(8, seed=1)[0]])
    whole, first = (
        analyse(Signal(loud_stranger, RATE), [], pitch=False, kept=kept) for kept in (None, np.array([[0, 8.0]]))
    )
    np.testing.assert_array_equal(first.speech, whole.speech & (np.arange(len(whole.speech)) < 800))
    assert first.quality.snr == pytest.approx(analyse(Signal(SAMPLES, RATE), [], pitch=False).quality.snr, abs=1)
    assert whole.quality.snr > first.quality.snr + 5


def test_a_mask_of_the_wrong_length_is_refused():
    with pytest.raises(InputError, match="5 frames"):
        analyse(Signal(SAMPLES, RATE), [PLAIN], pitch=False).frames(PLAIN, np.ones(5, bool))


def test_threads_give_the_same_bits():
    with ThreadPoolExecutor(3) as threads:
        for frontend, frames in zip(VARIED * 3, threads.map(features, [SAMPLES] * 9, VARIED * 3), strict=True):
            np.testing.assert_array_equal(frames, features(SAMPLES, frontend))


def test_a_floor_hides_what_lies_far_below_the_speech():
    samples = talk(4)[0]
    versions = [samples + size * samples.std() * noise(len(samples)) for size in (1e-5, 1e-3)]

    def difference(frontend):
        one, other = (analyse(Signal(each.astype(np.float32), RATE), [frontend], pitch=False) for each in versions)
        return abs(one.frames(frontend, one.speech) - other.frames(frontend, one.speech)).mean()

    assert difference(FrontEnd(floor=30)) < difference(FrontEnd()) / 10
