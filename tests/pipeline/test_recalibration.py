import json

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

import kwfast
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.simulate import write_simulated_corpus
from kwfast.evaluation.metrics import measure
from tests.jobs import QUICK, remade, scores, thinned, with_label


def muffled(side):
    return remade(side, sosfilt(butter(12, 2000, fs=8000, output="sos"), side.read_audio()[0]))


@pytest.fixture(scope="module")
def model(simulated_corpus):
    return kwfast.train(simulated_corpus, QUICK)


def test_a_drifted_channel_is_trusted_again_after_recalibration(model, simulated_sides, tmp_path):
    sizes = {"background_speakers": 16, "dev_speakers": 0, "eval_speakers": 0, "sides_per_speaker": 4}
    write_simulated_corpus(tmp_path / "reference", seed=1, seconds=6, **sizes)
    entries = read_corpus(tmp_path / "reference").select()
    reference = kwfast.Corpus(kwfast.Entry(entry.id, muffled(entry.side), entry.speaker) for entry in entries)
    refitted = kwfast.calibrate(model, reference, tmp_path / "out")
    assert refitted.identity == kwfast.load(tmp_path / "out/model.h5").identity != model.identity
    assert "16 reference speakers" in (tmp_path / "out/report.html").read_text()

    speakers = [model.enroll([muffled(simulated_sides[f"dev0{n}-{k}"]) for k in range(3)]) for n in range(8)]
    tests = [muffled(simulated_sides[f"dev0{n}-3"]) for n in range(8)]
    before, now = (
        np.array([[each.verify(s, test).llr for test in tests] for s in speakers]) for each in (model, refitted)
    )
    assert np.mean(before == 0) > 0.9 and before.max() < 0.5
    assert np.trace(now) / 8 > 0.5 and now[~np.eye(8, dtype=bool)].mean() < -0.5


def test_the_models_own_background_cannot_calibrate_it(model, simulated_corpus, tmp_path):
    corpus = thinned(read_corpus(simulated_corpus), lambda entry: entry.set != "eval")
    with pytest.raises(kwfast.InputError, match=r"too few speakers to calibrate.*the corpus has 8"):
        kwfast.calibrate(model, corpus, tmp_path)


def test_all_speakers_serve_and_the_corpuss_own_trials_validate(default_model, simulated_corpus, tmp_path):
    corpus = read_corpus(simulated_corpus)
    for _ in range(2):  # its own results need no flag
        assert "12 reference speakers" in kwfast.calibrate(default_model, corpus, tmp_path).description["Calibration"]
    for name in ("short/dev", "multi/eval"):
        table = with_label(simulated_corpus, scores(tmp_path, name.replace("/", ".")), name)
        condition, set_name = name.split("/")
        reported = json.loads((tmp_path / "metrics.json").read_text())["conditions"][condition][set_name]
        assert len(table) == len(corpus.conditions[condition][set_name].trials) == reported["trials"]
        found = measure(table["llr"].to_numpy(), table["is_target"].to_numpy())
        assert found.cllr == pytest.approx(reported["llr_out_of_fold"]["cllr"]) and found.cllr < 0.9
    kwfast.forget("dev03", tmp_path)
    assert not any(b"dev03" in path.read_bytes() for path in tmp_path.rglob("*.*"))
