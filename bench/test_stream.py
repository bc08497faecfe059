"""Live calls: what a piece and a look cost, how near the end comes to `verify`, and what repeated looks do."""

import tracemalloc
from collections import defaultdict
from time import process_time

import numpy as np
import pytest
import soundfile

import kwfast
from bench.test_calls import field, model  # noqa: F401
from tests.encoder.conftest import encoder  # noqa: F401
from tests.scenes import RATE, conversation

pytestmark = pytest.mark.slow

PIECE = RATE // 50
THRESHOLD = np.log(9.9)


def side(samples, **options):
    return kwfast.Side(samples, rate=RATE, **options)


def speakers(field, which="eval"):  # noqa: F811
    """For each, their gender, two sides of one session to enrol, and up to four of their longest session."""
    sessions, genders = defaultdict(lambda: defaultdict(list)), {}
    for row in (row for row in field["SIDES"] if row["set"] == which):
        sessions[row["speaker"]][row["session"]].append(field["CORPUS"] / row["audio"])
        genders[row["speaker"]] = row["gender"]
    ordered = {name: sorted(own.values(), key=len) for name, own in sessions.items()}
    return [(genders[name], own[0][:2], own[-1][:4]) for name, own in ordered.items()]


def read(paths):
    return np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])


def cpu_seconds(function, *arguments):
    start = process_time()
    function(*arguments)
    return process_time() - start


def test_costs_over_an_hour(figure, field, model):  # noqa: F811
    """Each minute is fed in pieces of 20 ms, and some are looked at every 5 s."""
    _, known, (first, *_) = speakers(field)[0]
    minute = (np.resize(read([first]), 60 * RATE) * 2**15).astype("<i2").tobytes()
    pieces = [minute[start : start + 2 * PIECE] for start in range(0, len(minute), 2 * PIECE)]
    stream = model.stream(side(read(known[:1])), rate=RATE, encoding="pcm16")
    name, feeds, looks, megabytes = model.recipe.name, np.zeros((60, len(pieces))), defaultdict(list), {}
    for number in range(60):
        if number in (3, 57):
            tracemalloc.start()
        for place, piece in enumerate(pieces):
            feeds[number, place] = cpu_seconds(stream.feed, piece)
            if number in (0, 2, 56) and place % 250 == 249:
                looks[number].append(cpu_seconds(stream.result))
        if number in (4, 58):
            stream.result()
            megabytes[number] = tracemalloc.get_traced_memory()[0] / 1e6
            tracemalloc.stop()
    early, late, look = feeds[5:15].mean(), feeds[45:55].mean(), {n: 1e3 * np.mean(each) for n, each in looks.items()}
    figure(f"{name}: the median piece", 1e6 * np.median(feeds), "µs", at_most=50)
    figure(f"{name}: a piece that reduces a block", 1e3 * np.median(feeds[5:55].max(axis=1)), "ms")
    figure(f"{name}: feeding, of one core", 100 * late * RATE / PIECE, "%", at_most=2)
    figure(f"{name}: a piece after 45 minutes, over one after 5", late / early, "x", at_most=1.3)
    figure(f"{name}: a look in the first minute (at its end {1e3 * looks[0][-1]:.0f} ms)", look[0], "ms")
    figure(
        f"{name}: a look after an hour ({look[56]:.0f} ms), over one after 2 minutes",
        look[56] / look[2],
        "x",
        at_most=1.3,
    )
    figure(f"{name}: memory after an hour ({megabytes[4]:.1f} MB after 5 minutes)", megabytes[58], "MB", at_most=25)


def long_calls(field, own, other, rng):  # noqa: F811
    """Each side of libri-sides has a channel of its own, so a call on one channel must repeat a side."""
    one = np.resize(read(own[:1]), 200 * RATE)
    first, second = np.split(one, 2)
    return {
        "one talker": one,
        "hold music": np.concatenate([first, field["after"](field["excerpt"]("moh/*.wav", rng, 45), second)]),
        "10 dB up or down": np.concatenate([first, second * 10 ** rng.choice([-0.5, 0.5])]),
        "two talkers": conversation([one, np.resize(read(other[:1]), len(one))], [5, 3])[0][: 240 * RATE],
        "a new channel every 50 s": read(own),
    }


def test_the_end_agrees_with_verify(figure, field, model):  # noqa: F811
    """Beside it is how far `verify` itself moves when the call's first 0.15 s are cut."""
    name, people, llrs = model.recipe.name, speakers(field), defaultdict(list)
    count = {"default": 10, "pretrained": 3}[name]
    enrolled = [model.enroll(side(read(known[:1]), talker="all")) for _, known, _ in people[: count + 1]]
    for number in range(count):
        calls = long_calls(field, people[number][2], people[-1 - number][2], np.random.default_rng(number))
        for scene, call in calls.items():
            for speaker in enrolled[number : number + 2]:  # the caller, and a stranger
                (stream := model.stream(speaker, rate=RATE)).feed(call)
                others = (model.verify(speaker, side(call[cut:])).llr for cut in (0, 1234))
                llrs[scene].append([stream.result().llr, *others])
    for scene, rows in llrs.items():
        gaps = abs(np.diff(rows, axis=1))
        (median, own_median), (near, own_near) = np.median(gaps, axis=0), np.sum(gaps <= 0.3, axis=0)
        label = f"{name}, {scene}: {near} of {len(rows)} within 0.3, at worst {gaps[:, 0].max():.2f}; median gap"
        figure(
            f"{label} (`verify` itself: {own_near}, {gaps[:, 1].max():.2f}, {own_median:.2f})", median, "", at_most=0.3
        )
    streamed, whole, _ = np.concatenate(list(llrs.values())).T
    cllr, whole_cllr = (field["figures"](each[::2], each[1::2])[2] for each in (streamed, whole))
    figure(f"{name}: Cllr of those streams (`verify`: {whole_cllr:.2f})", cllr, "bits", at_most=whole_cllr + 0.05)
    if (misses := np.count_nonzero(abs(streamed - whole) > 0.3)) > 0:
        pytest.xfail(f"{misses} of {len(whole)} long calls end over 0.3 from `verify`")


def looks_each_second(field, model, which, callers, folder):  # noqa: F811
    """The (trials, 50) llrs of same-gender targets and strangers. In its first minute a stream gives `verify`'s llr,
    which a watch-list gives for every enrolment at once.
    """
    people, listed, llrs = speakers(field, which), kwfast.WatchList(folder / "list.h5", model), ([], [])
    owners = {path.stem: number for number, (_, known, _) in enumerate(people) for path in known}
    listed.enroll_many({path.stem: side(read([path]), talker="all") for _, known, _ in people for path in known})
    for number, (gender, _, own) in enumerate(people[:callers]):
        call = read(own[:1])
        answers = [listed.identify(side(call[: end * RATE]), top=len(owners)) for end in range(1, 51)]
        for name, owner in owners.items():
            if people[owner][0] == gender:
                llrs[owner != number].append([dict(answer.candidates)[name] for answer in answers])
    return map(np.array, llrs)


def test_repeated_looks(figure, field, model, tmp_path):  # noqa: F811
    name = model.recipe.name
    targets, strangers = looks_each_second(field, model, "eval", None if name == "default" else 8, tmp_path)
    for rule, looks, rise in [
        ("one look, at 50 s", slice(-1, None), 0),
        ("a look every 10 s", slice(9, None, 10), 0),
        ("a look each second", slice(None), 0),
        ("a look each second, threshold + 1", slice(None), 1),
    ]:
        found, false = (100 * np.mean(each[:, looks].max(axis=1) > THRESHOLD + rise) for each in (targets, strangers))
        label = f"{name}, {rule}: false accepts of {len(strangers)} ({found:.0f}% of {len(targets)} targets pass)"
        figure(label, false, "%", at_most=100 / 9.9)  # the most that a true likelihood ratio allows
        assert found > 25
