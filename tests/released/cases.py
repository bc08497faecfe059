"""The kinds of model that are kept from each release. The shipped recipes are shrunk, to keep their files small."""

import json

import numpy as np
import soundfile
from scipy.signal import stft, welch

import kwfast
from tests.jobs import QUICK

FEW = {"impostors": 8, "cohort": 5}
SMALL = {"filters": 8, "cepstra": 2}
GMM = {"kind": "gmm", "frontends": ["mfcc"], "gaussians": 2}

CASES = {
    "default": {
        "extends": "default",
        "background": FEW,
        "frontends": dict.fromkeys(("bent", "linear", "pitch"), SMALL),
        "units": {"words": {"gaussians": 1}, "frames": {"gaussians": 4}, "melody": {"gaussians": 4}},
    },
    "boakye2004": {
        "extends": "boakye2004",
        "background": FEW,
        "frontends": {"mfcc": SMALL},
        "units": {"keywords": {"gaussians": 1}},
    },
    "icsi2008": {
        "extends": "icsi2008",
        "background": FEW,
        "frontends": {"filtered": SMALL, "unfiltered": SMALL},
        "units": {
            "keywords": {"gaussians": 1},
            "keywords_unfiltered": {"gaussians": 1},
            "ngrams": {"gaussians": 1, "vocabulary": 20},
            "gmm": {"gaussians": 8},
        },
    },
    "external": {
        "background": FEW,
        "units": {"spectrum": {"kind": "external"}},
        "systems": {"spectrum": {"units": ["spectrum"], "length_norm": True, "nap": "all", "norm": "s"}},
    },
    "features": QUICK | {"background": FEW, "units": {"gmm": GMM}},
    "recalibrated": QUICK | {"background": FEW, "units": {"gmm": GMM}, "frontends": {"mfcc": SMALL}},
}


def long_term_spectrum(side):
    levels = np.log(welch(side.read_audio()[0], nperseg=32)[1] + 1e-12)
    return levels - levels.mean()


PARTS = {"external": {"spectrum": long_term_spectrum}}


def in_memory(case, samples, rate, words):
    if case != "features":
        return kwfast.Side(samples, rate=rate, words=words)
    power = abs(stft(samples, nperseg=2 * rate // 100)[2][:80].T) ** 2
    return kwfast.Side(features=np.log(power.reshape(-1, 4, 20).sum(axis=2) + 1e-12), words=words)


def sample_side(version_folder, case, name):
    words = json.loads((version_folder / "words.json").read_text())[name]
    return in_memory(case, *soundfile.read(version_folder / f"{name}.flac", dtype="float32"), words)
