"""A job of the 2008 paper's size, on simulated features. Times leave the simulation out."""

import json
import shutil

import pytest

from bench.processes import python


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "minutes"), [("hmm_supervector", 3), ("default", 20)])
def test_the_2008_papers_job(figure, tmp_path, recipe, minutes):
    for share, name in ((0.1, "A tenth of it"), (1, "The whole of it")):
        used = python("-m", "bench.simulated_features", recipe, share, tmp_path / "out")
        found, disk = json.loads(used.output), sum(path.stat().st_size for path in tmp_path.rglob("*"))
        shutil.rmtree(tmp_path / "out")
        assert found["trials"] == round(share * 210_000) and found["eer"] < 0.4
        figure(f"{name}, `{recipe}`: disk", disk / 1e9, "GB")
        figure(f"{name}, `{recipe}`: memory", used.gigabytes, "GB", at_most=8)
        figure(f"{name}, `{recipe}`: time", found["seconds"], "s", at_most=60 * minutes)
