"""The speaker encoder in KWFAST_ENCODER beside sherpa-onnx, from samples to an embedding, on real speech."""

import csv
import os

import numpy as np
import pytest
import soundfile

from bench.processes import python
from kwfast.encoder.encoder import load_encoder
from kwfast.encoder.source import encoder_file
from kwfast.encoder.windows import speech_and_edges
from kwfast.evaluation.metrics import measure
from kwfast.frontend.spectrum import power_spectrum
from kwfast.frontend.speech import detect_speech
from tests.encoder.conftest import encoder  # noqa: F401

pytestmark = pytest.mark.usefixtures("encoder")


def dev_sides(corpus):
    with (corpus / "sides.tsv").open() as table:
        return [row for row in csv.DictReader(table, delimiter="\t") if row["set"] == "dev"]


def kwfast_embedding(samples, rate, bfloat16=True):
    speech = detect_speech(power_spectrum(samples, rate))
    return load_encoder(bfloat16=bfloat16).embed(samples, rate, speech_and_edges(speech))


@pytest.fixture(scope="module")
def sherpa_embedding():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sherpa = pytest.importorskip("sherpa_onnx")
    config = sherpa.SpeakerEmbeddingExtractorConfig(model=str(encoder_file(load_encoder().name)), num_threads=1)
    extractor = sherpa.SpeakerEmbeddingExtractor(config)

    def embed(samples, rate):
        stream = extractor.create_stream()
        stream.accept_waveform(rate, samples)
        stream.input_finished()
        vector = np.array(extractor.compute(stream))
        return vector / np.linalg.norm(vector)

    return embed


@pytest.mark.parametrize(
    ("corpus", "sides", "bfloat16"),
    [
        ("libri-sides", 6, True),
        ("ocean-phrases", 60, True),
        ("libri-sides", 6, False),
        ("ocean-phrases", 60, False),
    ],
)
def test_speed(race, shared, sherpa_embedding, corpus, sides, bfloat16):
    if bfloat16 and not load_encoder().network.bfloat16:
        pytest.skip("this processor has no bfloat16")
    rows = dev_sides(shared / corpus)
    audio = [soundfile.read(shared / corpus / row["audio"], dtype="float32") for row in rows[:: len(rows) // sides]]
    contenders = {
        "kwfast": lambda: [kwfast_embedding(*each, bfloat16) for each in audio],
        "sherpa-onnx": lambda: [sherpa_embedding(*each) for each in audio],
    }
    race(
        f"speaker embedding, {corpus}, {'bfloat16' if bfloat16 else 'float32'}",
        contenders,
        work=sum(len(samples) / rate for samples, rate in audio),
        unit="seconds",
        targets={"sherpa-onnx": 2} if bfloat16 and corpus == "libri-sides" else {},  # a phrase costs a whole window
        rounds=3,
    )


@pytest.mark.slow
@pytest.mark.parametrize("corpus", ["libri-sides", "an4-phrases", "ocean-phrases"])
def test_no_accuracy_is_lost(figure, shared, sherpa_embedding, corpus):
    """The EER of the plain cosine, over all same-gender pairs of dev sides from different sessions."""
    rows = dev_sides(shared / corpus)
    audio = [soundfile.read(shared / corpus / row["audio"], dtype="float32") for row in rows]

    def same(column):
        values = np.array([row.get(column, row["side"]) for row in rows])
        return values[:, None] == values

    def eer(embed):
        vectors, trials = np.array([embed(*each) for each in audio]), same("gender") & ~same("session")
        return 100 * measure((vectors @ vectors.T)[trials], same("speaker")[trials]).eer

    theirs = eer(sherpa_embedding)
    figure(f"cosine EER, {corpus} dev, sherpa-onnx", theirs, "%")
    # A twentieth more is far inside the sampling error of an EER on so few speakers.
    figure(f"cosine EER, {corpus} dev, kwfast", eer(kwfast_embedding), "%", at_most=round(1.05 * theirs, 2))


def test_an_hour_takes_little_more_memory_than_its_samples(figure):
    script = (
        "import sys, numpy; from kwfast.encoder.encoder import load_encoder;"
        "load_encoder().embed(numpy.random.default_rng(0).random(8000 * int(sys.argv[1]), 'f4'), 8000)"
    )
    minute, hour = (python("-c", script, seconds).gigabytes for seconds in (60, 3600))
    figure("encoding a minute, peak memory", minute, "GB")
    figure("encoding an hour at 8 kHz, more than that", hour - minute, "GB", at_most=0.15)
