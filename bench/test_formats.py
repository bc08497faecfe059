"""What a run pays for its files before any model is trained. Generated files hold simulated words and noise."""

import gc
import json
from time import process_time

import numpy as np
import polars as pl
import pytest
import soundfile

from bench.processes import python
from kwfast.corpus.checks import check_corpus
from kwfast.formats.ctm import read_ctm
from kwfast.formats.recognisers import read_json

READ_CTM = """
import sys
from kwfast.formats.ctm import read_ctm
print(sum(len(words.text) for call in read_ctm(sys.argv[1]).recordings.values() for words in call.values()))
"""
READ_SIDE = """
import sys, kwfast
side = kwfast.Side(sys.argv[1], words=sys.argv[2])
print(len(side.read_audio()[0]), len(side.read_words(side.duration())), side.digest())
"""
CHECK = """
import sys
from kwfast.corpus.checks import check_corpus
corpus, problems = check_corpus(sys.argv[1])
print(len(corpus.entries), len(problems))
"""


def write_words(path, sides, words, *, shuffled=False):
    """A CTM with `words` of a quarter of a second for each side, from a vocabulary of 30,000."""
    rng = np.random.default_rng(0)
    row = rng.permutation(sides * words) if shuffled else np.arange(sides * words)
    pl.DataFrame({"row": row, "word": rng.zipf(1.2, len(row)) % 30_000}).select(
        file=pl.format("side-{}", pl.col("row") // words),
        channel=pl.lit("A"),
        start=pl.col("row") % words / 4,
        duration=0.25,
        word=pl.format("word{}", "word"),
        confidence=0.9,
    ).write_csv(path, separator=" ", include_header=False, float_precision=2)
    return path


def noise(*shape):
    return np.random.default_rng(0).integers(-9000, 9000, shape, np.int16)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_five_million_ctm_lines(figure, tmp_path, order):
    path = write_words(tmp_path / "words.ctm", 10_000, 500, shuffled=order == "shuffled")
    output, seconds, _, gigabytes = python("-c", READ_CTM, path)
    assert int(output) == 5_000_000
    figure(f"Five million CTM lines, {order}, time", seconds, "s", at_most=10)
    figure(f"Five million CTM lines, {order}, memory", gigabytes, "GB", at_most=2)


@pytest.mark.parametrize(("sides", "repeats", "targets"), [(1, 100, {"Polars": 2}), (1000, 1, {"tuned NumPy": 1})])
def test_ctm(race, tmp_path, sides, repeats, targets):
    """The rivals only split the file. They neither detect its encoding nor check it."""
    path = write_words(tmp_path / "words.ctm", sides, 500)
    layout = [("file", "U12"), ("channel", "U1"), ("start", float), ("duration", float), ("word", "U12")]

    def with_numpy():
        rows = np.loadtxt(path, layout, usecols=range(5))
        rows = rows[np.argsort(rows["file"], kind="stable")]
        return np.split(rows, np.flatnonzero(rows["file"][1:] != rows["file"][:-1]) + 1)

    def with_polars():
        frame = pl.read_csv(path, separator=" ", has_header=False)
        return [side.to_series(4).to_list() for side in frame.partition_by(frame.columns[:2])]

    readers = {"kwfast": lambda: read_ctm(path).recordings, "tuned NumPy": with_numpy, "Polars": with_polars}
    assert {len(read()) for read in readers.values()} == {sides}
    contenders = {name: lambda read=read: [read() for _ in range(repeats)] for name, read in readers.items()}
    race(f"CTM of {500 * sides:,} lines", contenders, work=500 * sides * repeats, unit="lines", targets=targets)


def test_a_long_json_transcript(figure, tmp_path):
    words = [{"word": f" word{at}", "start": at / 4, "end": at / 4 + 0.2, "probability": 0.9} for at in range(10_000)]
    segments = [{"words": words[at : at + 20]} for at in range(0, len(words), 20)]
    (tmp_path / "a.json").write_text(json.dumps({"segments": segments}))
    gc.collect()  # or the time may include a sweep of all that earlier benchmarks left
    start = process_time()
    assert len(read_json(tmp_path / "a.json").text) == len(words)
    figure("Whisper's JSON of 10,000 words, about an hour", process_time() - start, "CPU-s", at_most=0.15)


def test_one_side_in_a_new_process(figure, tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(150 * 8000), 8000)
    arguments = tmp_path / "a.wav", write_words(tmp_path / "a.ctm", 1, 500)
    seconds = min(python("-c", READ_SIDE, *arguments)[1] for _ in range(3))
    figure("One WAV and its CTM, with start-up and imports", seconds, "s", at_most=0.4)


def test_libri_sides(figure, shared):
    start = process_time()
    corpus, problems = check_corpus(shared / "libri-sides")
    for entry in corpus.entries.values():
        entry.side.digest(), entry.side.recording_digest(), entry.side.read_words(entry.side.duration())
    assert problems == []
    figure("libri-sides: checks, then every side's digests and words", process_time() - start, "CPU-s", at_most=1.2)


def test_a_large_corpus(figure, tmp_path):
    rows, samples = ["side audio speaker set"], noise(60_000)
    for side in range(20_000):
        soundfile.write(tmp_path / f"{side}.wav", samples[side : side + 10_000], 1000)
        rows.append(f"side-{side} {side}.wav speaker-{side // 10} {'eval' if side < 2100 else 'background'}")
    (tmp_path / "sides.tsv").write_text("\n".join(rows))
    write_words(tmp_path / "words.ctm", 20_000, 40)
    (condition := tmp_path / "conditions" / "short").mkdir(parents=True)
    (condition / "eval.enroll.tsv").write_text("".join(f"model-{side} side-{side}\n" for side in range(100)))
    trials = (f"model-{model} side-{side}\n" for model in range(100) for side in range(2100))
    (condition / "eval.trials.tsv").write_text("".join(trials))
    output, seconds, _, gigabytes = python("-c", CHECK, tmp_path)
    assert output == "20000 0\n"
    figure("Checking 20,000 sides and 210,000 trials, time", seconds, "s", at_most=10)
    figure("Checking 20,000 sides and 210,000 trials, memory", gigabytes, "GB", at_most=0.5)
