import numpy as np
import pytest
from scipy.signal import butter, sosfilt

import kwfast
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.simulate import write_simulated_corpus
from tests.jobs import QUICK, remade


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
    assert abs(before).max() < 0.5
    assert np.trace(now) / 8 > 0.5 and now[~np.eye(8, dtype=bool)].mean() < -0.5


def test_the_models_own_background_cannot_calibrate_it(model, simulated_corpus, tmp_path):
    with pytest.raises(kwfast.InputError, match=r"too few speakers to calibrate.*the corpus has 8"):
        kwfast.calibrate(model, simulated_corpus, tmp_path)
