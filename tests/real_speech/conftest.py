"""The default recipe, trained on part of libri-sides' background and dev sets."""

from collections import Counter

import pytest

import kwfast
from kwfast.corpus.reading import read_corpus
from tests.jobs import thinned


@pytest.fixture(scope="session")
def corpus(shared):
    whole, seen = read_corpus(shared / "libri-sides"), Counter()

    def among_the_first(entry):
        seen[key := (entry.speaker, entry.side.information["session"])] += 1
        return seen[key] <= {"background": 5, "dev": 2, "eval": 0}[entry.set]

    kept = thinned(whole, among_the_first)
    return kwfast.Corpus(kept.entries, kept.lexicon, {"short": {"dev": kept.conditions["short"]["dev"]}})


@pytest.fixture(scope="session")
def folder(corpus, tmp_path_factory):
    kwfast.run(corpus, folder := tmp_path_factory.mktemp("libri"))
    return folder


@pytest.fixture(scope="session")
def model(folder):
    return kwfast.load(folder / "model.h5")


@pytest.fixture(scope="session")
def voices(corpus):
    """Each dev speaker's sides."""
    voices = {}
    for entry in corpus.select("dev"):
        voices.setdefault(entry.speaker, []).append(entry.side)
    return voices
