"""The recipe `neural` on simulated voices, with a toy encoder: all but its accuracy."""

import logging
import pickle
import zlib

import numpy as np
import polars as pl
import pytest
import soxr

import kwfast
from kwfast import InputError, Side
from kwfast.corpus.reading import read_corpus
from kwfast.encoder.encoder import Encoder
from kwfast.recipes.files import load_recipe
from tests.encoder.toys import write_toy

EMBEDDINGS = ["encoder_wccn", "encoder_cosine"]
ALONE = {"extends": "neural", "systems": {"hmm_supervector": False, "gmm_supervector": False}}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return {"encoder": write_toy(tmp_path_factory.mktemp("toy") / "toy.onnx")}


@pytest.fixture(scope="module")
def folder(simulated_corpus, parts, tmp_path_factory):
    kwfast.run(simulated_corpus, folder := tmp_path_factory.mktemp("neural"), "neural", parts=parts)
    return folder


@pytest.fixture(scope="module")
def model(folder, parts):
    return kwfast.load(folder / "model.h5", parts=parts)


def test_a_supervector_system_is_kept_beside_a_poor_encoder(model):
    assert set(EMBEDDINGS) < set(model.recipe.systems)


def test_verify_gives_the_scores_of_run(folder, model, simulated_corpus):
    corpus = read_corpus(simulated_corpus)
    trial = pl.read_csv(folder / "scores/short.eval.tsv", separator="\t").row(0, named=True)
    enrolled = [corpus.entries[id].side for id in corpus.conditions["short"]["eval"].enrolments[trial["model"]]]
    result = model.verify(enrolled, test := corpus.entries[trial["side"]].side)
    assert {"llr": result.llr, **result.scores} == pytest.approx(
        {n: trial[n] for n in ["llr", *result.scores]}, abs=1e-3
    )
    assert result.scores["encoder_cosine"] == pytest.approx(model.embed(enrolled[0]) @ model.embed(test), abs=1e-5)
    assert sum(word.share for word in result.evidence) + sum(result.remainder.values()) == pytest.approx(result.llr)


def test_supervector_systems_are_left_out_beside_good_embeddings(simulated_corpus, tmp_path, caplog):
    def simulated(name):
        return np.random.default_rng(zlib.crc32(name.encode())).normal(size=32)

    entries = read_corpus(simulated_corpus).entries
    np.savez(tmp_path / "good.npz", **{id: simulated(e.speaker) + 0.1 * simulated(id) for id, e in entries.items()})
    recipe = {"extends": "neural", "units": {"encoder": {"kind": "external", "file": str(tmp_path / "good.npz")}}}
    metrics = kwfast.run(simulated_corpus, tmp_path / "run", recipe)
    assert list(metrics["conditions"]["short"]["eval"]["systems"]) == EMBEDDINGS
    model = kwfast.load(tmp_path / "run/model.h5")
    assert (list(model.recipe.systems), list(model.extractors)) == (EMBEDDINGS, ["encoder"])
    assert "hmm_supervector, gmm_supervector" in model.description["Systems left out"]
    with caplog.at_level(logging.INFO, "kwfast"):
        kwfast.run(simulated_corpus, tmp_path / "run", recipe)
    assert "Calibrating" in caplog.text
    assert "Extracting" not in caplog.text


def test_a_model_is_described_without_its_encoder_and_refuses_another(folder, simulated_sides, tmp_path, monkeypatch):
    monkeypatch.setenv("KWFAST_ENCODER", str(write_toy(tmp_path / "other.onnx", seed=1)))
    model = kwfast.load(folder / "model.h5")
    assert model.description["Recipe"] == "neural"
    with pytest.raises(InputError, match=r"other\.onnx: is not the encoder .* toy\.onnx"):
        model.enroll(simulated_sides["eval00-0"])


def test_a_wrong_encoder_is_not_taken_for_bad_sides(folder, simulated_corpus, tmp_path):
    model = kwfast.load(folder / "model.h5", parts={"encoder": write_toy(tmp_path / "other.onnx", seed=1)})
    with pytest.raises(InputError, match="is not the encoder"):
        kwfast.score(model, simulated_corpus, tmp_path / "scored", skip_bad=True)


def test_a_model_holds_no_path_to_its_encoder(folder, parts):
    assert str(parts["encoder"].parent).encode() not in (folder / "model.h5").read_bytes()


def test_a_warped_copy_is_not_encoded(model, simulated_sides, monkeypatch):
    monkeypatch.delattr(Encoder, "embed")
    utterance = model.front_ends.utterance(simulated_sides["eval00-0"])
    assert not model.extractors["encoder"].extract(utterance.warped(1.1))["present"]


def test_a_worker_gets_the_same_embedding(model, simulated_sides):
    extractor, utterance = model.extractors["encoder"], model.front_ends.utterance(simulated_sides["eval00-0"])
    expected = extractor.extract(utterance)["vector"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(extractor)).extract(utterance)["vector"], expected)


def test_segments_choose_what_is_encoded(model, simulated_sides):
    (first, rate), (second, _) = (simulated_sides[id].read_audio() for id in ("eval00-0", "eval01-0"))
    both, alone = np.concatenate([first, second]), model.embed(Side(first, rate=rate))
    kept = model.embed(Side(both, rate=rate, segments=[(0, len(first) / rate)]))
    assert 1 - kept @ alone < (1 - model.embed(Side(both, rate=rate)) @ alone) / 4


def test_a_narrowband_model_ignores_the_band_that_it_was_not_calibrated_on(model, simulated_sides):
    samples, rate = simulated_sides["eval00-0"].read_audio()
    wide = soxr.resample(samples, rate, 16000)
    whistling = wide * (1 + np.cos(2 * np.pi * 8000 * np.arange(len(wide)) / 16000))  # mirrors the band above 4 kHz
    assert model.embed(Side(whistling, rate=16000)) @ model.embed(Side(wide, rate=16000)) > 0.98


def test_silence_has_no_evidence_and_no_vector(model, simulated_sides):
    silence = Side(np.zeros(16000), rate=8000)
    assert model.verify(simulated_sides["eval00-0"], silence).reason == "no_speech"
    with pytest.raises(InputError, match="has no vector"):
        model.embed(silence)


def test_embed_without_an_encoder_needs_no_word_times(default_model, simulated_sides):
    own, same, other = (
        default_model.embed(Side(simulated_sides[id].path)) for id in ("eval00-0", "eval00-1", "eval01-1")
    )
    assert own @ same > own @ other
    with pytest.raises(InputError, match="did you mean 'hmm_supervector'"):
        default_model.embed(simulated_sides["eval00-0"], "hmm_supervectors")


def test_features_cannot_be_encoded(parts):
    rng = np.random.default_rng(0)
    entries = [kwfast.Entry(f"s{n}", Side(features=rng.normal(size=(200, 8))), f"v{n // 2}") for n in range(24)]
    with pytest.raises(InputError, match="encode audio"):
        kwfast.train(kwfast.Corpus(entries), ALONE, parts=parts)


@pytest.mark.parametrize(("change", "message"), [({"nap": "none"}, "WCCN is fitted"), ({"scaling": "rank"}, "no rank")])
def test_settings_that_wccn_would_ignore_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        load_recipe({"extends": "neural", "systems": {"encoder_wccn": change}})
