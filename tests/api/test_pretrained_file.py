"""What ships as the pretrained model. None of this needs its encoder."""

import h5py

import kwfast
from kwfast.api.model import PRETRAINED_FILE
from kwfast.encoder.source import DEFAULT_ENCODER


def test_it_is_small_and_holds_nobodys_voice():
    assert PRETRAINED_FILE.stat().st_size < 1e6
    model, shapes = kwfast.pretrained(), {}
    assert (model.trained_on, model.known_audio.digests.size, model.known_audio.fingerprints.values.size) == ([], 0, 0)
    with h5py.File(PRETRAINED_FILE) as file:
        file.visititems(lambda name, node: shapes.update({name: getattr(node, "shape", ())}))
    assert {name: shape for name, shape in shapes.items() if 192 in shape} == {
        "extractors/encoder/identity/check": (192,),
        "front_ends/segmenter/encoder/check": (192,),
        "scorers/encoder_wccn/scatter": (192, 192),
    }


def test_it_names_its_encoder_and_its_data_and_says_that_it_is_generic():
    model = kwfast.load("pretrained")
    assert model.extractors["encoder"].identity.name == DEFAULT_ENCODER
    assert all(corpus in model.description["Background"] for corpus in ("LibriSpeech", "AN4", "speechocean762"))
    assert model.description["Calibration"].startswith("generic")
