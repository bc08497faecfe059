"""Plain text, alignment, `text_llr` and the evidence, on libri-sides. Eval is only reported."""

import json
import re
from itertools import pairwise
from time import process_time

import numpy as np
import polars as pl
import pytest
import soxr

import kwfast
from bench.processes import command, python
from bench.test_calls import model  # noqa: F401
from bench.test_neural import check_all
from kwfast.corpus.reading import read_corpus
from kwfast.evaluation.metrics import measure
from kwfast.formats.tables import read_table, write_table
from tests.encoder.conftest import encoder  # noqa: F401
from tests.jobs import words_of
from tests.splices import RATE, area_under_roc, spliced

pytestmark = pytest.mark.slow

ALIGN_REPEATS = """
import sys, time, numpy, kwfast
model, side, count = kwfast.load(sys.argv[1]), kwfast.Side(sys.argv[2]), int(sys.argv[4])
side = kwfast.Side(numpy.tile(side.read_audio()[0], count), rate=8000, text=[sys.argv[3]] * count)
start = time.process_time()
words = model.align(side)
print((time.process_time() - start) / side.duration(), numpy.mean([start < end for _, start, end in words]))
"""


def text_of(side):
    return " ".join(word for word, _, _ in words_of(side))


@pytest.fixture(scope="module")
def corpus(shared):
    return read_corpus(shared / "libri-sides")


@pytest.fixture(scope="module")
def text_corpus(shared, corpus, tmp_path_factory):
    """With a column `text` in place of words.ctm."""
    folder, table = tmp_path_factory.mktemp("text"), read_table(shared / "libri-sides/sides.tsv").frame
    for name in ("audio", "conditions", "lexicon.txt"):
        (folder / name).symlink_to(shared / "libri-sides" / name)
    texts = pl.Series([text_of(corpus.entries[id].side) for id in table["side"]])
    write_table(folder / "sides.tsv", table.with_columns(text=texts))
    return folder


@pytest.fixture(scope="module")
def text_run(text_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text-run")
    return folder, command("run", text_corpus, "--out", folder, "--threads", 2)


@pytest.fixture(params=["word times", "plain text", "pretrained"])
def aligning(request):
    """A model, and what it was trained from."""
    if request.param == "pretrained":
        request.getfixturevalue("encoder")
        return kwfast.pretrained(), request.param
    folder, _ = request.getfixturevalue("libri_run" if request.param == "word times" else "text_run")
    return kwfast.load(folder / "model.h5"), request.param


def dev_eers(folder):
    conditions = json.loads((folder / "metrics.json").read_text())["conditions"]
    return {name: 100 * sets["dev"]["llr_out_of_fold"]["eer"] for name, sets in conditions.items()}


def test_a_run_from_plain_text(figure, libri_run, text_run):
    timed, plain, cost = (
        dev_eers(libri_run[0]),
        dev_eers(text_run[0]),
        text_run[1].cpu_seconds / libri_run[1].cpu_seconds,
    )
    check_all(
        figure,
        *((f"{name} dev EER from text, less {timed[name]:.2f}", plain[name] - timed[name], "", 0.3) for name in timed),
        (f"Its CPU time, over the {libri_run[1].cpu_seconds:.0f} s with word times", cost, "x", 1.3),
    )


@pytest.mark.parametrize("recipe", ["boakye2004", "icsi2008"])
def test_the_papers_from_plain_text(figure, text_corpus, tmp_path, recipe):
    command("run", text_corpus, "--out", tmp_path, "--recipe", recipe)
    figure(f"{recipe} from plain text: short dev EER", dev_eers(tmp_path)["short"], "%", at_most=30)


def test_word_starts(figure, corpus, aligning):
    aligner, source = aligning
    errors = []
    for side in (entry.side for entry in corpus.select("eval")):
        found = aligner.align(kwfast.Side(side.path, text=text_of(side)))
        errors += [abs(got[1] - true[1]) for got, true in zip(found, words_of(side), strict=True)]
    near = 100 * np.mean(np.array(errors) < 0.0501)
    figure(f"Word starts within 50 ms, {source}", near, "%", at_least=None if source == "pretrained" else 90)


def test_alignment_beside_pocketsphinx(race, corpus, libri_run):
    """Both start from samples in memory: pocketsphinx's at 16 kHz, and without the words that its dictionary lacks."""
    decoder = pytest.importorskip("pocketsphinx").Decoder(lm=None, bestpath=False, loglevel="FATAL")
    ours, sides = kwfast.load(libri_run[0] / "model.h5"), [entry.side for entry in corpus.select("eval")[::14]]
    texts, audio = list(map(text_of, sides)), [side.read_audio()[0] for side in sides]
    known = [" ".join(filter(decoder.lookup_word, text.split())) for text in texts]
    wide = [np.int16(np.clip(soxr.resample(samples, RATE, 16000), -1, 1) * 32767).tobytes() for samples in audio]

    def is_aligned_by_pocketsphinx(number):
        decoder.set_align_text(known[number])
        decoder.start_utt()
        decoder.process_raw(wide[number], full_utt=True)
        decoder.end_utt()
        return any(re.match(r"\w", each.word) for each in decoder.seg() or ())

    raced = list(filter(is_aligned_by_pocketsphinx, range(len(sides))))  # it gives up on some
    assert len(raced) > len(sides) / 2

    def pocketsphinx():
        return list(map(is_aligned_by_pocketsphinx, raced))

    def align():
        return [ours.align(kwfast.Side(audio[number], rate=RATE, text=texts[number])) for number in raced]

    contenders, seconds = {"kwfast": align, "pocketsphinx": pocketsphinx}, sum(len(audio[n]) for n in raced) / RATE
    stage = f"Forced alignment of the {len(raced)} in {len(sides)} sides that pocketsphinx aligns"
    race(stage, contenders, work=seconds, unit="audio seconds", targets={"pocketsphinx": 20}, rounds=2)


def test_an_hour_aligns_in_linear_time(figure, corpus, libri_run):
    side = corpus.select("dev")[0].side
    arguments, count = (libri_run[0] / "model.h5", side.path, text_of(side)), round(3600 / side.duration())
    short, long = (python("-c", ALIGN_REPEATS, *arguments, repeats) for repeats in (count // 12, count))
    (short_pace, _), (pace, placed) = (map(float, used.output.split()) for used in (short, long))
    assert placed > 0.95
    label = (
        f"Aligning an hour ({3600 * pace:.1f} s, {long.gigabytes:.2f} GB with the model): its pace over five minutes'"
    )
    figure(label, pace / short_pace, "x", at_most=1.5)


def test_six_words_against_six_others(figure, corpus, aligning):
    """Each phrase is cut out as a recording of its own. The other words are a phrase of another side."""
    (checker, source), rng, llrs = aligning, np.random.default_rng(0), []
    sides = [entry.side for entry in corpus.select("eval")]
    known, start = checker.enroll(sides[0]), process_time()
    for side in sides:
        samples, both = side.read_audio()[0], [words_of(side), words_of(sides[rng.integers(len(sides))])]
        for _ in range(2):
            own, other = (words[rng.integers(len(words) - 6) :][:6] for words in both)
            phrase = samples[round(own[0][1] * RATE) : round(own[-1][2] * RATE)]
            for words in (own, other):
                test = kwfast.Side(phrase, rate=RATE, text=[word for word, _, _ in words])
                llrs.append(checker.verify(known, test).text_llr)
    found, each = measure(np.array(llrs), np.arange(len(llrs)) % 2 == 0), (process_time() - start) / len(llrs)
    check_all(
        figure,
        (
            f"`text_llr`, {source}: EER ({1000 * each:.0f} ms a `verify`)",
            100 * found.eer,
            "%",
            None if source == "pretrained" else 3,
        ),
        (f"Its Cllr of {found.cllr:.3f}, less the least possible", found.cllr - found.min_cllr, "bits", 0.05),
    )


def speakers_sides(corpus):
    """For each eval speaker with several sessions, a side of the first and two of the last; men, then women."""
    sessions = {}
    for entry in sorted(corpus.select("eval"), key=lambda entry: entry.side.information["gender"]):
        sessions.setdefault(entry.speaker, {}).setdefault(entry.side.information["session"], []).append(entry.side)
    listed = (list(own.values()) for own in sessions.values())
    return [[own[0][0], *own[-1][:2]] for own in listed if len(own) > 1 and len(own[-1]) > 1]


def test_the_evidence(figure, corpus, model):  # noqa: F811
    people, name, sums, areas, agreements = speakers_sides(corpus), model.recipe.name, [], [], []
    for (first, *later), (_, *strangers) in pairwise(people):
        known = model.enroll(first)
        for own, stranger in zip(later, strangers, strict=True):
            if (result := model.verify(known, stranger)).llr < -1:
                sums.append(sum(word.share for word in result.evidence))
            test, foreign = spliced(own, stranger)
            areas.append(area_under_roc(model.verify(known, test).evidence, foreign))
        twice = [model.verify(side, strangers[0]) for side in (first, later[0])]
        sounds = [[total.share / total.seconds for total in each.sound_totals] for each in twice]
        agreements.append(
            [
                np.corrcoef(pair)[0, 1]
                for pair in ([[w.share / (w.end - w.start) for w in each.timeline] for each in twice], sounds)
            ]
        )
    for label, value in zip(("along time", "by sound"), np.mean(agreements, axis=0), strict=True):
        figure(f"{name}: correlation of the evidence {label} between two enrolments", value, "")
    assert len(sums) > 20
    figure(
        f"{name}: strangers under -1 whose words add up to more than 0",
        100 * np.mean(np.array(sums) > 0),
        "%",
        at_most=5,
    )
    least = {"default": 0.75, "pretrained": 0.95}[name]
    figure(f"{name}: area under the ROC curve for 2 s of a stranger", np.mean(areas), "", at_least=least)
