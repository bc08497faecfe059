"""A job of the 2008 paper's size, on simulated features that are made whenever they are read.

python -m bench.simulated_features RECIPE SHARE FOLDER runs that share of it, and prints what it measured.
"""

import json
import sys
import time
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

import kwfast
from kwfast.formats.transcript import Transcript
from kwfast.recipes.files import load_recipe

FRAMES, DIMENSIONS, PHONES = 15_000, 40, 40  # 2.5 minutes a side
BACKGROUND, NAP, TESTS, MODELS, TRIALS = 4378, 5468, 11_045, 3000, 210_000
SIDES_A_SPEAKER = 8
OTHERS = dict.fromkeys(["hmm_supervector_unfiltered", "phone_ngram", "gmm_supervector", "gmm_ubm"], False)
RECIPES = {
    "default": "default",
    "hmm_supervector": {"extends": "icsi2008", "systems": OTHERS, "fusions": False},
}

simulating = []  # CPU seconds


@cache
def language():
    """Words, their phones and their frequencies. The paper's keywords hold an eighth of the speech."""
    rng = np.random.default_rng(0)
    keywords = [word for phrase in load_recipe("icsi2008").units["keywords"].keywords for word in phrase.split()]
    words = np.array([*keywords, *(f"word{number}" for number in range(3000))], object)
    phones = [rng.integers(PHONES, size=rng.integers(3, 5)) for _ in words]
    others = 1 / np.arange(10, 3010)
    return words, phones, np.concatenate([np.full(len(keywords), 0.125 / len(keywords)), 0.875 * others / others.sum()])


@cache
def sounds():
    """Each phone state's mean, the directions in which voices and channels move them, and noise to cut from."""
    rng = np.random.default_rng(1)
    means, directions = rng.normal(size=(3 * PHONES, DIMENSIONS)), rng.normal(size=(90, 3 * PHONES * DIMENSIONS))
    return [each.astype(np.float32) for each in (means, 0.02 * directions, rng.normal(size=(20 * FRAMES, DIMENSIONS)))]


@cache
def script(number):
    """The words of one of a few hundred calls, and each frame's state."""
    rng, (words, phones, frequencies) = np.random.default_rng([2, number]), language()
    spoken = rng.choice(len(words), FRAMES // 20, p=frequencies)
    states = [np.repeat((3 * phones[word][:, None] + np.arange(3)).ravel(), rng.integers(2, 5)) for word in spoken]
    ends = np.cumsum(list(map(len, states)))
    count = np.count_nonzero(ends <= FRAMES)
    times = np.concatenate([[0], ends[:count]]) / 100
    return Transcript(words[spoken[:count]], times[:-1], times[1:]), np.concatenate(states)[:FRAMES]


@dataclass(frozen=True)
class Made:
    """A lazy input of one side."""

    kind: str
    side: int

    @property
    def digest(self):
        return repr(self)

    def __call__(self):
        start = time.thread_time()
        made, states = script(self.side % 499)
        if self.kind == "features":
            means, directions, noise = sounds()
            own, voice = (np.random.default_rng(seed) for seed in ([3, self.side], [4, self.side // SIDES_A_SPEAKER]))
            mix = np.concatenate([voice.normal(size=60), own.normal(size=30)]).astype(np.float32)
            made = (means + (mix @ directions).reshape(means.shape)).take(states, axis=0)
            made += noise[(first := own.integers(len(noise) - FRAMES)) : first + FRAMES]
        simulating.append(time.thread_time() - start)
        return made


def corpus(share):
    """As in the paper, the test sides are the development set, and half of NAP's sides are microphone."""
    groups = [("background", {"models", "impostors", "cohort"}, BACKGROUND), ("background", {"nap"}, NAP)]
    entries, first = [], 0
    for name, use, count in [*groups, ("dev", set(), TESTS)]:
        numbers = range(first, first + round(share * count))
        for number in numbers:
            speaker = number // SIDES_A_SPEAKER
            information = {"gender": "fm"[speaker % 2], "channel_type": "mic" if number % 2 else "tel"}
            side = kwfast.Side(features=Made("features", number), words=Made("words", number), **information)
            entries.append(kwfast.Entry(f"s{number}", side, f"v{speaker}", name, frozenset(use)))
        first = (numbers.stop // SIDES_A_SPEAKER + 1) * SIDES_A_SPEAKER

    rng, rows = np.random.default_rng(5), []
    enrolled = rng.choice(numbers, round(share * MODELS), replace=False).tolist()
    for model in enrolled:
        own = [side for side in range(model - 3, model + 4) if side // SIDES_A_SPEAKER == model // SIDES_A_SPEAKER]
        tests = dict.fromkeys([*own, *(numbers.start + rng.choice(len(numbers), 80, replace=False)).tolist()])
        for test in [test for test in tests if test != model and test in numbers][: TRIALS // MODELS]:
            rows.append((f"m{model}", f"s{test}", test // SIDES_A_SPEAKER == model // SIDES_A_SPEAKER))
    trials = pl.DataFrame(rows, ["model", "side", "is_target"], orient="row")
    protocol = kwfast.Protocol({f"m{model}": (f"s{model}",) for model in enrolled}, trials)
    words, phones, _ = language()
    lexicon = {word: tuple(f"p{phone}" for phone in own) for word, own in zip(words, phones, strict=True)}
    return kwfast.Corpus(entries, lexicon, {"short2": {"dev": protocol}})


if __name__ == "__main__":
    recipe, share, folder = sys.argv[1:]
    sides, started = corpus(float(share)), time.perf_counter()
    found = kwfast.run(sides, folder, RECIPES[recipe], n_threads=2, progress=True)["conditions"]["short2"]["dev"]
    seconds = time.perf_counter() - started - sum(simulating) / 2
    print(json.dumps({"seconds": seconds, "trials": found["trials"], "eer": found["llr"]["eer"]}))
