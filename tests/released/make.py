"""Writes files of the installed release's format version, from simulated voices: python -m tests.released.make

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
from kwfast.store.schema import FORMAT_VERSION
from tests.jobs import words_of
from tests.released.cases import CASES, PARTS, in_memory, sample_side

SIZES = {"eval_speakers": 0, "sides_per_speaker": 2, "seconds": 16}


def write_samples(folder, corpus):
    """The recordings that all cases enrol and test."""
    words = {}
    for name, id in {"known": "dev00-0", "test": "dev00-1"}.items():
        soundfile.write(folder / f"{name}.flac", *corpus.entries[id].side.read_audio())
        words[name] = words_of(corpus.entries[id].side)
    (folder / "words.json").write_text(json.dumps(words) + "\n")


def write_case(folder, case, corpus):
    entries = [
        kwfast.Entry(
            entry.id, in_memory(case, *entry.side.read_audio(), words_of(entry.side)), entry.speaker, entry.set
        )
        for entry in corpus.select()
    ]
    parts = PARTS.get(case)
    kwfast.run(kwfast.Corpus(entries, corpus.lexicon, corpus.conditions), case, CASES[case], parts=parts)
    callers = kwfast.WatchList(folder / "list.h5", kwfast.load(f"{case}/model.h5", parts=parts))
    callers.enroll("known", sample_side(folder.parent, case, "known"))  # in memory, so that the list holds no path
    if case == "recalibrated":
        callers.model.save(folder / "before.h5")
        write_simulated_corpus("reference", seed=1, background_speakers=10, dev_speakers=0, **SIZES)
        callers.rebuild(kwfast.calibrate(callers.model, "reference", "refitted"))
    if case == "recalibrated":  # the smallest run, kept with a few entries of its cache
        shutil.copytree(case, folder / "run", ignore=shutil.ignore_patterns(".lock", "stages"))
        for entry in sorted(folder.glob("run/cache/features/*"))[2:]:
            entry.unlink()
    result = callers.verify("known", sample_side(folder.parent, case, "test"))
    expected = {"model": callers.model.identity, "llr": result.llr, "scores": result.scores}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    (folder / "list.h5.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    folder = Path(__file__).resolve().with_name(f"version-{FORMAT_VERSION}")
    folder.mkdir()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_simulated_corpus("corpus", background_speakers=16, dev_speakers=6, **SIZES)
        corpus = read_corpus("corpus")
        write_samples(folder, corpus)
        for case in CASES:
            write_case(folder / case, case, corpus)
