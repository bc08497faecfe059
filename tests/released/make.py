"""Writes the files of the present format version from simulated voices: python -m tests.released.make

Run it once for each new version, and keep the folders of the earlier ones.
"""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

import kwfast
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.simulate import write_simulated_corpus
from kwfast.store.files import FORMAT_VERSION
from tests.jobs import words_of

# Tiny, but with every kind of extractor, scorer and combiner that reads audio.
RECIPE = {
    "frontends": {"mfcc": {"filters": 8, "cepstra": 2, "normalise": "cmvn"}},
    "units": {
        "words": {"kind": "words", "frontends": ["mfcc"], "gaussians": 1},
        "keywords": {"kind": "keywords", "frontends": ["mfcc"], "gaussians": 1, "keyword_count": 2},
        "ngrams": {"kind": "ngrams", "frontends": ["mfcc"], "gaussians": 1, "keyword_count": 2, "vocabulary": 20},
        "gmm": {"kind": "gmm", "frontends": ["mfcc"], "gaussians": 4},
    },
    "systems": {
        "words": {"units": ["words"], "scaling": "rank", "nap": "all", "corank": 1},
        "keywords": {"units": ["keywords"], "combiner": "svm", "kernel": "rbf"},
        "ngrams": {"units": ["ngrams"], "scorer": "cosine", "norm": "s"},
        "gmm": {"units": ["gmm"], "scorer": "likelihood", "norm": "t"},
    },
    "fusions": {"llr": {"classes": "4"}},
    "background": {"impostors": 12, "cohort": 6},
}

if __name__ == "__main__":
    folder = Path(__file__).resolve().with_name(f"version-{FORMAT_VERSION}")
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_simulated_corpus(
            "corpus", background_speakers=10, dev_speakers=6, eval_speakers=0, sides_per_speaker=2, seconds=8
        )
        kwfast.run("corpus", "out", RECIPE)
        known, test = (read_corpus("corpus").entries[f"dev00-{n}"].side for n in range(2))
        samples, rate = known.read_audio()  # in memory, so that the list holds no path
        callers = kwfast.WatchList(folder / "list.h5", kwfast.load("out/model.h5"))
        callers.enroll("known", kwfast.Side(samples, rate=rate, words=words_of(known)))
        soundfile.write(folder / "test.flac", *test.read_audio())
        result = callers.verify("known", kwfast.Side(folder / "test.flac", words=words_of(test)))
        shutil.copytree("out/store", folder / "store")
        vector = kwfast.Store(folder / "store").supervectors("gmm", ["dev00-1"])[0].tolist()
        expected = {"words": words_of(test), "llr": result.llr, "scores": result.scores, "vector": vector}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    (folder / "list.h5.lock").unlink(missing_ok=True)
