"""Whole calls: scenes, talkers and their cost, for the default and the pretrained model. Eval is only reported."""

import runpy
from functools import partial
from itertools import pairwise
from timeit import repeat

import numpy as np
import pytest
import soundfile

import kwfast
from bench.processes import command
from bench.test_neural import check_all
from kwfast.corpus.reading import read_corpus
from kwfast.formats.rttm import read_rttm
from tests.encoder.conftest import encoder  # noqa: F401
from tests.scenes import RATE, conversation

pytestmark = pytest.mark.slow


@pytest.fixture(params=["default", "pretrained"])
def model(request):
    if request.param == "default":
        return kwfast.load(request.getfixturevalue("libri_run")[0] / "model.h5")
    request.getfixturevalue("encoder")
    return kwfast.pretrained()


@pytest.fixture(scope="module")
def field(shared):
    return runpy.run_path(shared / "field_conditions.py")


def test_scenes(figure, field, model):
    name, scenes = model.recipe.name, {"clean": field["CONDITIONS"]["clean"]} | field["SCENES"]
    found = {scene: field["measure"](model, made, "eval") for scene, made in scenes.items()}
    most = found["clean"][2] + {"default": 0.15, "pretrained": 0.06}[name]
    check_all(
        figure,
        *((f"{name}, {scene}: Cllr", cllr, "bits", most) for scene, (_, _, cllr, _) in found.items()),
        *((f"{name}, {scene}: false accepts", accepts, "%", 2) for scene, (accepts, *_) in found.items()),
    )


def test_an_agent_in_both_calls(figure, field, model):
    """One background speaker has a third of every call, in two recordings of one session."""
    first, second, *_ = (side for side in field["SIDES"] if side["set"] == "background")
    enrolled = {id(field["audio"](side["audio"])) for side in field["trial_sides"]("eval")[0]}

    def with_agent(samples, _):
        agent = field["audio"]((first if id(samples) in enrolled else second)["audio"])
        return conversation([samples, agent], [5, 2.5])[0]

    accepts, _, cllr, _ = field["measure"](model, with_agent, "eval")
    assert first["speaker"] == second["speaker"] and cllr < 0.7
    figure(f"{model.recipe.name}, one agent in both calls: false accepts (Cllr {cllr:.2f})", accepts, "%", at_most=2)


def test_sides_of_one_talker(figure, shared, model):
    entries = read_corpus(shared / "libri-sides").select()
    counts = np.array([len({turn.talker for turn in model.talkers(entry.side)}) for entry in entries])
    assert counts.min() == 1
    figure(f"{model.recipe.name}: sides of libri-sides that are split", 100 * np.mean(counts > 1), "%", at_most=1)


def test_meetings(figure, shared, model, tmp_path):
    core = pytest.importorskip("pyannote.core")
    errors = pytest.importorskip("pyannote.metrics.diarization").DiarizationErrorRate()
    folder, name = shared / "meetings", model.recipe.name

    def annotation(turns):
        return core.Annotation.from_records((core.Segment(*turn[1:]), n, turn[0]) for n, turn in enumerate(turns))

    truths = {
        recording: annotation(list(zip(own["1"].talker, own["1"].start, own["1"].end, strict=True)))
        for recording, own in read_rttm(folder / "turns.rttm").recordings.items()
    }
    for recording, truth in truths.items():
        turns = model.talkers(kwfast.Side(folder / f"{recording}.opus"))
        errors(truth, annotation(turns), uem=core.Timeline([core.Segment(0, 30)]))
    parts = ", ".join(f"{part} {errors[part] / errors['total']:.0%}" for part in ("missed detection", "confusion"))
    figure(f"{name}, meetings: DER with overlaps and no collar ({parts})", 100 * abs(errors), "%")

    listed, speakers = kwfast.WatchList(tmp_path / "list.h5", model), truths["dev00"].labels()
    listed.enroll_many(
        {each: kwfast.Side(folder / "dev00.opus", segments=folder / "turns.rttm", talker=each) for each in speakers}
    )
    named = annotation(listed.talkers(kwfast.Side(folder / "dev01.opus")))
    right = [each for each in speakers if truths["dev01"].argmax(named.label_timeline(each)) == each in named.labels()]
    figure(f"{name}: speakers of dev00 named rightly in dev01", len(right), "", at_least={"pretrained": 2}.get(name))


def verify(model, speaker, samples):
    return model.verify(speaker, kwfast.Side(samples, rate=RATE))


def test_the_cost_of_talkers(figure, shared, encoder, tmp_path):  # noqa: F811
    """The mean over eight calls, since it depends on how alike the voices are."""
    model, entries = kwfast.pretrained(), read_corpus(shared / "libri-sides").select("dev")
    first, *voices = [side.read_audio()[0] for side in {entry.speaker: entry.side for entry in entries}.values()][:10]
    known, pairs = (
        model.enroll(kwfast.Side(first, rate=RATE)),
        [conversation(pair, [4, 3])[0] for pair in pairwise(voices)],
    )
    for label, calls in (("one talker", voices[:8]), ("two talkers", pairs)):
        jobs = partial(verify, model, known), partial(encoder.embed, rate=RATE)
        seconds = np.array([[min(repeat(partial(job, call), number=1, repeat=3)) for job in jobs] for call in calls])
        ratios = seconds[:, 0] / seconds[:, 1]
        figure(f"`verify` of {label}, over encoding alone (at worst {ratios.max():.1f})", ratios.mean(), "x", at_most=2)
    soundfile.write(hour := tmp_path / "hour.wav", np.resize(pairs[0], 3600 * RATE), RATE)
    soundfile.write(short := tmp_path / "short.wav", first, RATE)
    used = command("compare", short, hour)
    figure(f"`compare` with an hour of two talkers ({used.seconds:.0f} s)", used.gigabytes, "GB", at_most=1)
