"""The commands' options for what a model does not store: external vectors, and the encoder."""

import json
import zlib

import numpy as np
import pytest

from tests.encoder.conftest import encoder  # noqa: F401
from tests.encoder.toys import write_toy

RECIPE = """
units.own = { kind = "external", file = "own.npz" }
systems.own = { units = ["own"], scorer = "wccn", nap = "all" }
"""


def test_external_vectors_are_found_by_the_recordings_name(command, simulated_sides, tmp_path):
    def simulated(name):
        return np.random.default_rng(zlib.crc32(name.encode())).normal(size=32)

    np.savez("own.npz", **{id: simulated(id.split("-")[0]) + 0.3 * simulated(id) for id in simulated_sides})
    (tmp_path / "own.toml").write_text(RECIPE)
    command("train corpus --recipe own.toml --out own.h5")
    assert "--vectors" in command("verify own.h5 audio/eval00-1.wav --enroll audio/eval00-0.wav", 2)
    given = "--vectors own=own.npz"
    verified = json.loads(command(f"verify own.h5 audio/eval00-1.wav --enroll audio/eval00-0.wav {given} --json"))
    assert verified["llr"] > 2
    command(f"enroll list.h5 --model own.h5 --corpus corpus --set dev {given}")
    command(f"enroll list.h5 first audio/eval00-0.wav {given}")
    (answer,) = json.loads(command(f"identify list.h5 audio/eval00-1.wav {given} --json"))
    assert answer["candidates"][0] == {"name": "first", "llr": pytest.approx(verified["llr"], abs=1e-4)}


def test_compare_refuses_another_encoder_and_info_needs_none(command, monkeypatch):
    monkeypatch.setenv("KWFAST_ENCODER", "absent.onnx")
    assert "Calibration: generic" in command("info pretrained")
    pair = "audio/eval00-0.wav audio/eval00-1.wav"
    assert "absent.onnx: there is no such file" in command(f"compare {pair}", 2)
    assert "is not the encoder" in command(f"compare {pair} --encoder {write_toy('toy.onnx')}", 2)


@pytest.mark.usefixtures("encoder")
def test_pretrained_serves_wherever_a_command_takes_a_model(command):
    compared = command("compare audio/eval00-0.wav audio/eval00-1.wav")
    assert compared.startswith("llr ")
    assert command("verify pretrained audio/eval00-1.wav --enroll audio/eval00-0.wav").startswith(compared)
    command("enroll list.h5 first audio/eval00-0.wav --model run/model.h5")
    command("rebuild list.h5 pretrained")
    assert command("verify list.h5 audio/eval00-1.wav --name first").startswith(compared)
