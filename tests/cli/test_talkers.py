import json

import numpy as np
import pytest
import soundfile

from kwfast.corpus.simulated_speech import Voice, speak
from tests.scenes import RATE, conversation, ringing


@pytest.fixture
def call(tmp_path):
    """Six seconds of ringing, and then a simulated man and woman. known.wav is more of her."""
    rng = np.random.default_rng(0)
    his, hers = (speak(rng, Voice.draw(rng, gender), "tel", 30)[0] / 2**15 for gender in "mf")
    soundfile.write(tmp_path / "known.wav", hers[15 * RATE :], RATE)
    soundfile.write(
        tmp_path / "my call.wav", np.hstack([ringing(6), conversation([his[: 18 * RATE], hers], [6, 4])[0]]), RATE
    )


def test_talkers_writes_rttm_that_chooses_a_talker(command, call, tmp_path, monkeypatch):
    monkeypatch.setattr("kwfast.cli.talkers.find_spec", lambda _: None)  # as without the extra
    rttm = command("talkers 'my call.wav'")
    assert rttm == command("talkers 'my call.wav' --model run/model.h5")
    rows = [line.split() for line in rttm.splitlines()]
    assert {row[1] for row in rows} == {"my_call"} and {row[7] for row in rows} == {"1", "2"}
    assert float(rows[0][3]) == pytest.approx(6, abs=1)
    (tmp_path / "turns.rttm").write_text(rttm)

    def verified(options):
        return json.loads(command(f"verify run/model.h5 'my call.wav' --enroll known.wav --json {options}"))

    found, chosen, listed = map(verified, ["", "--talker 2", "--segments turns.rttm --talker 2"])
    assert found["talker"]["name"] == "2" and found["scores"] == chosen["scores"] and found["llr"] > 0
    assert listed["test_seconds"] == pytest.approx(chosen["test_seconds"], abs=0.5)
    assert verified("--segments 0:12-0:16,0:00:22-26")["scores"] == verified("--segments 12-16,22-26")["scores"]
    assert "segments are times" in command("talkers 'my call.wav' --segments 0:75-2:00", status=2)


def test_a_list_names_the_talkers(command, call):
    command("enroll list.h5 'Ann Other' known.wav --model run/model.h5")
    rttm = command("talkers 'my call.wav' --list list.h5 --false-alarm-rate 0.1")
    assert {line.split()[7] for line in rttm.splitlines()} == {"1", "Ann_Other"}
    assert "The likest is talker 2" in command("identify list.h5 'my call.wav'")
