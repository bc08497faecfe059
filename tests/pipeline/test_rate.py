"""A model's rate follows what its audio holds."""

from types import SimpleNamespace

import numpy as np
import pytest
import soxr

from kwfast.corpus.reading import read_corpus
from kwfast.corpus.side import Side
from kwfast.pipeline.intake import choose_front_ends
from kwfast.recipes.files import load_recipe
from tests.formats.audio_files import sndfile


def chosen_rate(sides, recipe="default"):
    return choose_front_ends(load_recipe(recipe), [SimpleNamespace(side=side) for side in sides], {}).rate


def resampled(samples, rate):
    return soxr.resample(samples, 8000, rate)


SAVED = {
    "44.1 kHz": lambda call: sndfile(resampled(call, 44100), rate=44100),
    "MP3": lambda call: sndfile(resampled(call, 44100), "MP3", rate=44100),
    "mu-law": lambda call: sndfile(resampled(call, 16000), subtype="ULAW", rate=16000),
    "samples repeated": lambda call: sndfile(np.repeat(call, 6), rate=48000),
    "with hiss": lambda call: sndfile(
        resampled(call, 16000) + np.random.default_rng(0).normal(0, call.std() / 10, 2 * len(call)), rate=16000
    ),
}


@pytest.fixture(scope="module")
def calls(simulated_sides):
    return [side.read_audio()[0] for side in list(simulated_sides.values())[::12]]


@pytest.fixture(scope="module")
def wideband(shared):
    return [entry.side for entry in read_corpus(shared / "an4-phrases").entries.values()]


@pytest.mark.parametrize("how", SAVED)
def test_telephone_calls_saved_at_a_higher_rate_make_a_telephone_model(calls, how):
    assert chosen_rate([Side(SAVED[how](call)) for call in calls]) == 8000


@pytest.mark.parametrize(("corpus", "rate"), [("libri-sides", 8000), ("an4-phrases", 16000), ("ocean-phrases", 16000)])
def test_real_corpora_keep_their_rates(shared, corpus, rate):
    entries = read_corpus(shared / corpus).entries.values()
    assert chosen_rate([entry.side for entry in entries if entry.set != "eval"]) == rate


def test_a_share_of_telephone_calls_narrows_the_model_and_one_odd_side_does_not(wideband, calls):
    narrow, silent = [Side(SAVED["44.1 kHz"](call)) for call in calls], Side(np.zeros(16000), rate=16000)
    assert chosen_rate([*wideband[::40], narrow[0], *[silent] * 8]) == 16000
    assert chosen_rate([*wideband[::40], *narrow]) == 8000
