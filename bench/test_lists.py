"""Watch-lists: a million simulated voiceprints, 10,000 with the default model, their sizes, and alarms.

It needs KWFAST_ENCODER, faiss-cpu and 8 GB of disk.
"""

import os
from dataclasses import replace
from time import perf_counter

import numpy as np
import pytest

import kwfast
from bench.conftest import OURS, seconds_of
from bench.processes import command, python
from bench.simulated_voiceprints import add_copies, add_embeddings, real_rows, simulated_embeddings, with_embeddings
from kwfast.api.identification import compare
from kwfast.api.list_file import ListFile
from kwfast.api.list_rows import speakers_of
from kwfast.api.roster import Roster
from kwfast.corpus.reading import read_corpus
from kwfast.evaluation.metrics import measure
from kwfast.extractors.statistics import Statistics
from kwfast.scoring.enrolment import enrolment_sides, trained
from kwfast.scoring.trials import Trials, fair_trials, in_order
from kwfast.store.ragged import take

pytestmark = pytest.mark.slow

MILLION, BATCH, SEARCHES = 1_000_000, 10_000, 1000
SERVE = """
import sys, kwfast
callers, call = kwfast.WatchList(sys.argv[1]), kwfast.Side(sys.argv[2])
for _ in range(3):
    callers.identify(call)
    callers.enroll("caller", call, existing="replace")
"""


@pytest.fixture(scope="module")
def pretrained():
    if not os.environ.get("KWFAST_ENCODER"):
        pytest.skip("KWFAST_ENCODER names no encoder")
    return kwfast.pretrained()


@pytest.fixture(scope="module")
def default(libri_run):
    return kwfast.load(libri_run[0] / "model.h5")


@pytest.fixture(scope="module")
def calls(shared):
    return read_corpus(shared / "libri-sides").select("dev")


@pytest.fixture(scope="module")
def phrases(shared):
    return read_corpus(shared / "ocean-phrases")


def listed(path, model, entries):
    callers = kwfast.WatchList(path, model)
    callers.enroll_many({entry.id: entry.side for entry in entries})
    return callers


def check_updates(figure, label, callers, side, folder):
    """Interleaved with the same updates on a list that is otherwise empty."""
    empty, times = kwfast.WatchList(folder / "empty.db", callers.model), []
    for _ in range(15):
        for each in (callers, empty):
            times.append(seconds_of(lambda each=each: each.enroll("new", side)))
            times.append(seconds_of(lambda each=each: each.enroll("new", side, existing="replace")))
            times.append(seconds_of(lambda each=each: each.forget("new")))
    full, bare = np.median(np.reshape(times, (-1, 2, 3)), axis=0)
    for name, own, other in zip(("An enrolment", "A replacement", "A removal"), full, bare, strict=True):
        figure(f"{name} {label} ({own * 1e3:.1f} ms), over one on an empty list", own / other, "x", at_most=1.3)


@pytest.mark.parametrize(("name", "most"), [("default", 64), ("pretrained", 16)])
def test_a_voiceprints_size_and_accuracy(figure, request, calls, name, most, tmp_path):
    """Every dev side is enrolled, and tested against all others."""
    model = request.getfixturevalue(name)
    longest = max(calls, key=lambda entry: entry.side.duration())
    samples, rate = longest.side.read_audio()
    minute = kwfast.Side(np.concatenate([samples, samples[::-1]])[: 80 * rate], rate=rate, talker="all")
    alone = kwfast.WatchList(tmp_path / "minute.db", model)
    alone.enroll_many({str(number): minute for number in range(10)})
    seconds = alone.speaker("0").enrolments.mean_quality["seconds"][0]
    figure(f"A {name} voiceprint from {seconds:.0f} s of speech", alone.path.stat().st_size / 1e4, "kB", at_most=most)

    callers = listed(tmp_path / "callers.db", model, calls)
    figure("From a dev side, on average", callers.path.stat().st_size / 1e3 / len(calls), "kB", at_most=most)
    tests = Statistics.of(model.utterances([entry.side for entry in calls]), model.extractors)
    targets, sides = np.nonzero(~np.eye(len(calls), dtype=bool))
    speakers, llrs = np.array([entry.speaker for entry in calls]), []
    for each in (trained(model, enrolment_sides(model, tests)), speakers_of(model, real_rows(callers))):
        raw = in_order(trials.score(model) for trials in fair_trials(model, each, tests, targets, sides))
        llrs.append(model.calibration.answers(raw).llr)
    before, after = (100 * measure(llr, speakers[targets] == speakers[sides]).eer for llr in llrs)
    figure(f"What the list adds to an EER of {before:.2f}%", after - before, "points", at_least=-0.1, at_most=0.1)
    figure("The most that it moves an llr", abs(llrs[0] - llrs[1]).max(), "")


def test_ten_thousand_speakers_of_the_default_model(figure, default, calls, tmp_path):
    callers, call = listed(tmp_path / "callers.db", default, calls[:100]), calls[100].side
    add_copies(callers, 9900)
    figure("A process that serves 10,000", python("-c", SERVE, callers.path, call.path).gigabytes, "GB", at_most=1.5)
    figure("The first `identify` among them", seconds_of(lambda: callers.identify(call)), "s")
    seconds = np.median([seconds_of(lambda: callers.identify(call)) for _ in range(9)])
    figure("`identify` among them", 1e3 * seconds, "ms", at_most=300)
    check_updates(figure, "among 10,000", callers, call, tmp_path)
    callers.path.unlink()


@pytest.fixture(scope="module")
def million(pretrained, phrases, tmp_path_factory):
    """The list, its embeddings, and the real speakers whose quality measures they take. Each has one phrase."""
    entries = phrases.select("dev")[::2][:500]
    callers = listed(tmp_path_factory.mktemp("million") / "callers.db", pretrained, entries)
    real = speakers_of(pretrained, real_rows(callers))
    vectors = simulated_embeddings(real.vectors["encoder_cosine"].values, MILLION, seed=0)
    add_embeddings(callers, np.split(vectors, MILLION // BATCH))
    yield callers, vectors, real
    callers.path.unlink()


@pytest.fixture(scope="module")
def roster(million):
    return Roster(ListFile(million[0].path), million[0].model)


@pytest.fixture(scope="module")
def searches(million, phrases):
    """Real phrases as callers: half keep their own embeddings, and half get one near a listed speaker's."""
    callers, vectors, _ = million
    entries, rng = phrases.select("dev")[1::2][: SEARCHES // 2], np.random.default_rng(1)
    real = Statistics.of(callers.model.utterances([entry.side for entry in entries]), callers.model.extractors)
    tests = [real.one(number) for number in range(len(real))]
    for test in tests[:]:
        near = vectors[rng.integers(MILLION)] + 0.6 * test.tables["encoder"]["vector"]
        table = test.tables["encoder"] | {"vector": near / np.linalg.norm(near)}
        tests.append(replace(test, tables=test.tables | {"encoder": table}))
    return tests


def best_candidate(roster, test):
    (found,), _ = compare(roster, test, roster.model.known_audio.recordings_of(test), top=5)
    return int(found.names[found.answers.llr.argmax()]), found.answers.llr.max()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_search_among_a_million(race, million, roster, searches, threads, monkeypatch):
    faiss = pytest.importorskip("faiss")
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    faiss.omp_set_num_threads(threads)
    index, tests = faiss.IndexFlatIP(million[1].shape[1]), searches[:: SEARCHES // 20]
    index.add(million[1])
    roster.current()
    contenders = {
        OURS: lambda: [best_candidate(roster, test) for test in tests],
        "FAISS": lambda: [index.search(test.tables["encoder"]["vector"], 5) for test in tests],
    }
    stage = f"Search among a million on {threads} threads"
    race(stage, contenders, work=len(tests), unit="searches", targets={"FAISS": 2}, threads=threads)


def test_it_finds_the_best_of_a_million(figure, million, roster, searches):
    """Against exact llrs, from float32 vectors, of the 20,000 with the highest cosines."""
    (callers, vectors, real), same = million, []
    real = replace(real, fingerprints=real.words)  # which are far smaller, and are not looked at
    for first in range(0, SEARCHES, 100):
        tests = searches[first : first + 100]
        cosines = np.concatenate([test.tables["encoder"]["vector"] for test in tests]) @ vectors.T
        for test, row in zip(tests, cosines, strict=True):
            near = np.argpartition(row, -20_000)[-20_000:]
            models = with_embeddings(take(real, near % len(real)), vectors[near])
            numbers = np.arange(len(near))
            raw = Trials(numbers, models, test, [np.zeros(0, str)], numbers, 0 * numbers).score(callers.model)
            found, llr = best_candidate(roster, test)
            exact = callers.model.calibration.answers(raw).llr
            same.append(found == near[exact.argmax()] or llr >= exact.max() - 1e-5)
    figure("Searches that find the best llr of a million", 100 * np.mean(same), "%", at_least=99.9)


def test_updates_and_memory_with_a_million(figure, million, roster, phrases, tmp_path):
    callers, call = million[0], phrases.select("dev")[1].side
    figure("The file of a million, from one phrase each", callers.path.stat().st_size / 1e9, "GB")
    served = python("-c", SERVE, callers.path, call.path)
    figure(f"A process that serves them ({served.seconds:.0f} s)", served.gigabytes, "GB", at_most=2)
    figure("`kwfast verify --name` there", command("verify", callers.path, call.path, "--name", "7").seconds, "s")
    roster.current()
    callers.forget("caller")
    start = perf_counter()
    roster.current()
    figure("Following another's update", 1e3 * (perf_counter() - start), "ms", at_most=20)
    check_updates(figure, "among a million", callers, call, tmp_path)


def alarms_and_names(model, entries, path):
    """Half of the speakers are listed on five phrases, and then the other half. All their other phrases call."""
    voices = {}
    for entry in entries:
        voices.setdefault(entry.speaker, []).append(entry.side)
    calls, alarms, named = [(name, side) for name, sides in voices.items() for side in sides[5:]], [], []
    for half in (0, 1):
        callers = kwfast.WatchList(f"{path}-{half}", model)
        callers.enroll_many({name: voices[name][:5] for name in sorted(voices)[half::2]})
        for (name, _), answer in zip(calls, callers.identify([side for _, side in calls]), strict=True):
            named += [answer.name == name] * (name in callers)
            alarms += [answer.name is not None] * (name not in callers)
    return np.array(alarms), np.array(named)


def test_alarms(figure, pretrained, phrases, tmp_path):
    alarms, named = alarms_and_names(pretrained, phrases.select("eval"), tmp_path / "callers")
    most = round(1 + 196 * (0.01 * 0.99 / len(alarms)) ** 0.5, 2)
    figure(f"Alarms on {len(alarms)} unlisted calls, at a stated 1%", 100 * alarms.mean(), "%", at_most=most)
    figure(f"Named, of {len(named)} listed calls", 100 * named.mean(), "%", at_least=80)
