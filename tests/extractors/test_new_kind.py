"""A new kind of units takes one class, here in this file, and no edit anywhere else."""

import numpy as np
import pytest

import kwfast
from kwfast.extractors.base import Extractor
from kwfast.frontend.features import FrontEnd
from kwfast.store.schema import stored
from tests.jobs import scores


@stored("frontend centre")
class CepstralSpread(Extractor):
    frontend: FrontEnd
    centre: np.ndarray

    kind = "spread"

    @classmethod
    def fit(cls, name, units, background):
        uncentred = cls(background.frontends[units.frontends[0]], np.zeros(1, np.float32))
        rows = background.map("Averaging", uncentred.extract, background.ids())
        return cls(uncentred.frontend, np.mean([row["vector"] for row in rows], axis=0))

    def extract(self, utterance):
        frames = utterance.frames(self.frontend)[utterance.speech]
        spread = np.log(np.mean(frames**2, axis=0)) if len(frames) else np.zeros(frames.shape[1], np.float32)
        return {"vector": spread - self.centre, "present": np.array(len(frames) > 0)}


RECIPE = {
    "frontends": {"mfcc": {}},
    "units": {"spread": {"kind": "spread", "frontends": ["mfcc"]}},
    "systems": {"spread": {"units": ["spread"], "length_norm": True, "nap": "all", "norm": "s"}},
}


def test_it_runs_is_stored_and_verifies(simulated_corpus, simulated_sides, tmp_path, monkeypatch):
    metrics = kwfast.run(simulated_corpus, tmp_path, RECIPE)
    assert metrics["conditions"]["multi"]["dev"]["systems"]["spread"]["eer"] < 0.35
    assert kwfast.Store(tmp_path / "store").supervectors("spread").shape == (len(simulated_sides), 40)
    row = scores(tmp_path).row(0, named=True)
    enrolled, test = simulated_sides[row["model"].removeprefix("short-")], simulated_sides[row["side"]]
    result = kwfast.load(tmp_path / "model.h5").verify(enrolled, test)
    assert (result.llr, result.scores["spread"]) == pytest.approx((row["llr"], row["spread"]), abs=1e-3)
    assert sum(result.remainder.values()) == pytest.approx(result.llr)

    monkeypatch.delitem(Extractor.kinds, "spread")
    with pytest.raises(kwfast.InputError, match="units of the kind spread; import the module"):
        kwfast.load(tmp_path / "model.h5")
