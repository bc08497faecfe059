"""The front end on simulated speech. Rivals take long audio a block at a time, which keeps them in the cache."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from timeit import repeat

import librosa
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal, special
from threadpoolctl import threadpool_limits

from kwfast._ext import cepstral, spectral
from kwfast.frontend.cepstra import cepstral_map, filterbank
from kwfast.frontend.features import Analysis, FrontEnd, analyse
from kwfast.frontend.fingerprint import FingerprintIndex, fingerprint
from kwfast.frontend.normalise import normalise
from kwfast.frontend.pitch import track_pitch
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import power_spectrum
from kwfast.frontend.speech import detect_speech
from kwfast.frontend.wiener import wiener_filter
from kwfast.recipes.files import load_recipe
from tests.frontend.signals import noisy, talk

MFCC = FrontEnd()
BLOCK = 1000  # frames
LENGTHS = pytest.mark.parametrize("seconds", [3, 3600])
RATES = pytest.mark.parametrize("rate", [8000, 16000])


@cache
def minute(rate):
    return noisy(talk(60, rate=rate)[0], 25).astype(np.float32)


def speech_of(seconds, rate):
    return np.resize(minute(rate), seconds * rate)


def blocks(rows):
    return (rows[first : first + BLOCK] for first in range(0, len(rows), BLOCK))


def pieces(samples, rate):
    return np.array_split(samples, -(-len(samples) * 100 // (BLOCK * rate)))


def milliseconds(function, rounds=20):
    with threadpool_limits(1):
        return 1000 * min(repeat(function, number=1, repeat=rounds))


@pytest.fixture
def audio_race(race):
    def run(stage, seconds, contenders, targets):
        label, rounds = f"{stage}, {'an hour' if seconds == 3600 else f'{seconds} s'}", 2 if seconds == 3600 else 30
        race(label, contenders, work=seconds, unit="audio seconds", targets=targets, rounds=rounds)

    return run


def kwfast_mfcc(samples, rate):
    """The part of `analyse` that the rivals do too, then the frames."""
    power = power_spectrum(samples, rate)
    energies = spectral.band_energies(power, filterbank(MFCC.bank(rate), rate, power.shape[1]))
    peak, depths = cepstral.pack(energies, 0.1, 1e-11)
    analysis = Analysis(rate, None, {MFCC.spectrum: depths}, {MFCC.spectrum: peak}, None, None, None)
    return analysis.frames(MFCC, np.ones(len(power), bool))


def numpy_mfcc(samples, rate):
    width, size = rate // 40, 256 * rate // 8000
    window, to_cepstra = np.hamming(width).astype(np.float32), cepstral_map(MFCC.bank(rate), 20)
    weights = filterbank(MFCC.bank(rate), rate, size // 2 + 1).T.repeat(2, axis=0)  # real and imaginary parts
    frames = sliding_window_view(samples[1:] - np.float32(0.97) * samples[:-1], width)[:: rate // 100]
    padded, parts = np.zeros((min(BLOCK, len(frames)), size), np.float32), []
    for block in blocks(frames):
        np.multiply(block, window, out=padded[: len(block), :width])
        spectrum = fft.rfft(padded[: len(block)]).view(np.float32)
        parts.append(np.log(np.square(spectrum, out=spectrum) @ weights) @ to_cepstra)
    c = np.concatenate([parts[0][[0, 0]], *parts, parts[-1][[-1, -1]]])
    features = np.hstack([c[2:-2], 0.2 * (c[4:] - c[:-4]) + 0.1 * (c[3:-1] - c[1:-3])])
    features -= np.full(len(features), 1 / len(features), np.float32) @ features
    return features


def librosa_mfcc(samples, rate):
    frames = {"n_fft": 256 * rate // 8000, "win_length": rate // 40, "hop_length": rate // 100, "center": False}
    c = np.hstack([librosa.feature.mfcc(y=y, sr=rate, n_mfcc=20, n_mels=28, **frames) for y in pieces(samples, rate)])
    return np.vstack([c, librosa.feature.delta(c, width=5)])


@LENGTHS
@RATES
def test_mfcc(audio_race, seconds, rate):
    start, samples = speech_of(3, rate), speech_of(seconds, rate)
    assert np.abs(kwfast_mfcc(start, rate) - numpy_mfcc(start, rate)).mean() < 0.1
    contenders = {
        "kwfast": lambda: kwfast_mfcc(samples, rate),
        "tuned NumPy": lambda: numpy_mfcc(samples, rate),
        "librosa": lambda: librosa_mfcc(samples, rate),
    }
    # kwfast holds the whole spectrum, 370 MB for an hour at 16 kHz. Where fresh memory is slow, NumPy wins that case.
    targets = {"librosa": 1} if (seconds, rate) == (3600, 16000) else {"tuned NumPy": 1, "librosa": 2}
    audio_race(f"MFCC and deltas, {rate // 1000} kHz", seconds, contenders, targets)


def numpy_pitch(samples, rate):
    """YIN at 4 kHz, with correlations by FFT. It takes each frame's cheapest dip, and neither refines nor tracks it."""
    low = signal.resample_poly(samples, 1, rate // 4000)
    lags, found = np.arange(1, 68, dtype=np.float32), []
    ones = np.ones((188, 68), np.float32)
    windows, running = np.tril(ones) - np.tril(ones, -120), np.triu(ones[:67, :67])
    for block in blocks(sliding_window_view(low, 188)[::40]):
        products = fft.irfft(fft.rfft(block, 192) * fft.rfft(block[:, :120], 192).conj())
        energies = np.square(block) @ windows
        difference = energies[:, :1] + energies[:, 1:] - 2 * products[:, 1:68]
        costs = difference * lags / (difference @ running) + 0.04 * np.log2(lags)
        found.append(4000 / lags[9 + costs[:, 9:].argmin(axis=1)])
    return np.concatenate(found)


def librosa_pitch(samples, rate):
    frames = {"frame_length": rate // 20, "hop_length": rate // 100}
    return [librosa.yin(piece, fmin=60, fmax=400, sr=rate, **frames) for piece in pieces(samples, rate)]


@LENGTHS
@RATES
def test_pitch(audio_race, seconds, rate):
    start, samples = speech_of(3, rate), speech_of(seconds, rate)
    ours, theirs = track_pitch(start, rate)[0, :290], numpy_pitch(start, rate)[:290]
    assert np.median(np.abs(ours / theirs - 1)[ours > 0]) < 0.03
    contenders = {
        "kwfast": lambda: track_pitch(samples, rate),
        "tuned NumPy": lambda: numpy_pitch(samples, rate),
        "librosa": lambda: librosa_pitch(samples, rate),
    }
    audio_race(f"pitch, {rate // 1000} kHz", seconds, contenders, {"tuned NumPy": 2, "librosa": 10})


def numpy_wiener(power, speech):
    """Smooths over time and over frequency by matrix products. Its noise is the plain mean of the pauses."""
    bins, step, clean = power.shape[1], 64, np.empty_like(power)
    noise = (~speech).astype(np.float32) @ power / np.float32(np.count_nonzero(~speech))
    snr = 10 * np.log10(np.clip(power @ np.ones(bins, np.float32) / noise.sum(), 1, 100))
    over = (3.125 - 1.875 / 20 * snr)[:, None]
    across, decay = smoothers(bins, step)
    raw = np.zeros((step + 3, bins), np.float32)  # the smoothed gain so far, then the raw gains
    for first in range(0, len(power), step):
        block = power[first : first + step + 2]
        gains, count = raw[1 : len(block) + 1], min(step, len(block))
        np.square(np.maximum(1 - over[first : first + step + 2] * noise / block, 0.01), out=gains)
        smooth = decay @ raw
        raw[0], ahead = smooth[step - 1], smooth[2 : count + 2]
        gain = (ahead * (gains[:count] + 1 - ahead)) @ across
        np.maximum(gain * block[:count], 0.001 * noise, out=clean[first : first + step])
    return clean


@cache
def smoothers(bins, step):
    near = np.abs(np.arange(bins)[:, None] - np.arange(bins)) <= 10
    decay = np.tril(0.1 * 0.9 ** (np.arange(step + 2)[:, None] - np.arange(-1, step + 2)), 1)
    decay[:, 0] *= 10
    return (near / near.sum(axis=0)).astype(np.float32), decay.astype(np.float32)


@LENGTHS
@RATES
def test_wiener(audio_race, seconds, rate):
    power = power_spectrum(speech_of(seconds, rate), rate)
    speech = detect_speech(power)
    contenders = {"kwfast": lambda: wiener_filter(power, speech), "tuned NumPy": lambda: numpy_wiener(power, speech)}
    ours, theirs = (function()[:290] for function in contenders.values())
    assert np.median(np.abs(ours / theirs - 1)) < 0.1
    audio_race(f"Wiener filter, {rate // 1000} kHz", seconds, contenders, {"tuned NumPy": 1})


def numpy_warp(frames):
    """Counts in bytes, one shift at a time. It ignores ties and pauses, and mirrors the ends."""
    padded, ranks = np.pad(frames, ((150, 150), (0, 0)), mode="symmetric"), np.zeros(frames.shape, np.uint16)
    for first in range(0, len(frames), BLOCK):
        block = frames[first : first + BLOCK]
        below = np.empty(block.shape, bool)
        for shifts in (range(150), range(151, 301)):
            counts = np.zeros(block.shape, np.uint8)
            for shift in shifts:
                counts += np.less(padded[first + shift :][: len(block)], block, out=below).view(np.uint8)
            ranks[first : first + BLOCK] += counts
    return special.ndtri((np.arange(301, dtype=np.float32) + 0.5) / 301).take(ranks)


@LENGTHS
def test_feature_warping(audio_race, seconds):
    frames = np.random.default_rng(0).standard_normal((100 * seconds, 40), np.float32)
    speech = np.ones(len(frames), bool)
    contenders = {"kwfast": lambda: normalise(frames, speech, "warp"), "tuned NumPy": lambda: numpy_warp(frames)}
    assert np.abs(contenders["kwfast"]() - numpy_warp(frames)).mean() < 0.1
    audio_race("feature warping", seconds, contenders, {"tuned NumPy": 1.5})


def test_the_default_front_ends(figure):
    frontends, samples = load_recipe("default").frontends, minute(8000)

    def analysed(samples=samples):
        return analyse(Signal(samples, 8000), frontends.values(), pitch=True)

    analysis = analysed()
    figure("analysing a minute at 8 kHz", milliseconds(analysed), "ms", at_most=8)
    figure("analysing 3 s at 8 kHz", milliseconds(lambda: analysed(samples[:24000])), "ms", at_most=1)
    for name, frontend in frontends.items():
        taken = milliseconds(lambda frontend=frontend: analysis.frames(frontend, analysis.speech, 1.1))
        figure(f"a minute of frames, front end {name}", taken, "ms", at_most=0.3)

    hour = speech_of(3600, 8000)
    tracemalloc.start()
    analysed(hour)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figure("memory for analysing an hour at 8 kHz", peak / 1e6, "MB", at_most=400)


def test_two_threads(figure):
    """Without the decoding and the HMMs, which hold no GIL and take most of a run."""
    frontends, samples = load_recipe("default").frontends.values(), minute(8000)

    def background_side(_):
        analysis = analyse(Signal(samples, 8000), frontends, pitch=True)
        for warp in (0.9, 1.0, 1.1):
            for frontend in frontends:
                analysis.frames(frontend, analysis.speech, warp)

    def taken(pool):
        return milliseconds(lambda: list(pool.map(background_side, range(40))), rounds=2)

    with ThreadPoolExecutor(1) as alone, ThreadPoolExecutor(2) as pair:
        one, two = np.min([(taken(alone), taken(pair)) for _ in range(6)], axis=0)
    figure("the front end on two threads", one / two, "x", at_least=1.8)


@pytest.mark.parametrize(("sides", "building", "searching"), [(1000, 100, 2), (10_000, 1000, 30)])
def test_fingerprint_index(figure, sides, building, searching):
    """The sides are stretches of one long run of codes, and the queries come from another."""
    rng = np.random.default_rng(0)

    def simulated_side():
        power = rng.standard_exponential((5000, 129), np.float32)
        return fingerprint(power, np.arange(5000) % 500 < 400, 8000)

    codes = np.concatenate([simulated_side() for _ in range(200)])
    stored = [codes[first : first + 5000].copy() for first in rng.integers(len(codes) - 5000, size=sides)]
    index, queries = FingerprintIndex(stored), iter([simulated_side() for _ in range(20)])
    assert 0 in index.matches(stored[0])
    figure(
        f"indexing {sides:,} fingerprints", milliseconds(lambda: FingerprintIndex(stored), 2), "ms", at_most=building
    )
    figure(
        f"searching {sides:,} fingerprints", milliseconds(lambda: index.matches(next(queries))), "ms", at_most=searching
    )
