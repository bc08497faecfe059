import csv
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import soundfile
import soxr

from kwfast.encoder.encoder import load_encoder
from kwfast.encoder.identity import check_signal
from kwfast.encoder.source import encoder_file
from kwfast.errors import InputError
from tests.encoder.toys import THREE_D_SPEAKER, WESPEAKER, kaldi_fbank, toy_embedding, write_toy
from tests.frontend.signals import noise, noisy, talk


def voice(seconds=6, seed=0, rate=16000):
    return noisy(talk(seconds, seed, rate)[0], 25, seed).astype(np.float32)


def one_window():
    """Exactly 400 frames of 16-bit audio, at the level that the encoder would give it."""
    samples = voice()[: 399 * 160 + 400]
    return np.rint(samples * 327.68 / samples[: 400 * 160].std()) / 32768


@pytest.fixture(scope="module")
def readers(shared):
    """Two recordings, from different sessions, of each of eight dev speakers of libri-sides."""
    speakers = {}
    with (shared / "libri-sides/sides.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            if row["set"] == "dev":
                speakers.setdefault(row["speaker"], {}).setdefault(row["session"], row["audio"])
    pairs = [list(sessions.values())[:2] for sessions in speakers.values() if len(sessions) > 1][:8]
    return [[soundfile.read(shared / "libri-sides" / path, 96000, dtype="float32")[0] for path in p] for p in pairs]


@pytest.mark.parametrize(
    ("properties", "window", "scale"),
    [
        (THREE_D_SPEAKER, "povey", 1),
        (WESPEAKER, "hamming", 32768),
        (WESPEAKER | {"normalize_samples": None}, "hamming", 32768),
    ],
)
def test_each_toolkit_gets_its_own_front_end(tmp_path, properties, window, scale):
    encoder = load_encoder(write_toy(tmp_path / "toy.onnx", properties), bfloat16=False)
    features = kaldi_fbank(scale * one_window(), 16000, window)
    expected = toy_embedding(features - features.mean(axis=0))
    np.testing.assert_allclose(encoder.embed(one_window(), 16000), expected, atol=5e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"framework": "nemo"}, "gives framework as 'nemo'"),
        (dict.fromkeys(THREE_D_SPEAKER), "has no framework"),
        ({"sample_rate": "44100"}, "gives sample_rate as '44100'"),
        ({"normalize_samples": "yes"}, "normalize_samples"),
        ({"feature_normalize_type": "per_feature"}, "feature_normalize_type"),
        ({"output_dim": "192"}, "output_dim"),
        ({"output_dim": None}, "output_dim"),
    ],
)
def test_unknown_metadata_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=f"toy.onnx: .*{message}"):
        load_encoder(write_toy(tmp_path / "toy.onnx", THREE_D_SPEAKER | change))


@pytest.mark.parametrize("shape", [("N", "T", 64), ("N", 300, 80)])
def test_another_input_is_refused(tmp_path, shape):
    with pytest.raises(InputError, match="must take one input"):
        load_encoder(write_toy(tmp_path / "toy.onnx", shape=shape))


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kept):
    path = write_toy(tmp_path / "toy.onnx")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="cannot be read as an ONNX model"):
        load_encoder(path)


def test_an_encoder_that_gives_nan_is_refused(tmp_path):
    with pytest.raises(InputError, match="finite"):
        load_encoder(write_toy(tmp_path / "toy.onnx", activation="Sqrt"), bfloat16=False).embed(voice(), 16000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((8000, 2)), 8000), "mono"),
        ((np.zeros(8000), 6000), "8,000 Hz or more"),
        ((np.zeros(8000), 8000, np.ones(100, bool)), "each of the 98 frames"),
        ((np.full(8000, np.nan), 8000), "NaN"),
    ],
)
def test_bad_audio_is_refused(toy, arguments, message):
    with pytest.raises(InputError, match=message):
        toy.embed(*arguments)


def test_no_frames_give_zeros(toy):
    for arguments in ((np.zeros(0), 8000), (noise(100), 8000), (noise(8000), 8000, np.zeros(98, bool))):
        assert toy.embed(*arguments).tolist() == [0] * 24


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_audio_outside_the_mask_does_not_count(toy, rate):
    samples = voice(9, rate=rate)
    spoilt = samples.copy()
    spoilt[3 * rate : 5 * rate] = 10 * noise(2 * rate)
    mask = abs(np.arange(898) - 400) > 110
    assert toy.embed(spoilt, rate, mask) @ toy.embed(samples, rate, mask) > 0.9999
    assert toy.embed(spoilt, rate) @ toy.embed(samples, rate) < 0.9


def test_memory_does_not_grow_with_the_audio(toy):
    samples = np.resize(voice(rate=8000), 20 * 60 * 8000)
    tracemalloc.start()
    toy.embed(samples, 8000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 8


def test_threads_share_an_encoder(toy):
    voices = [voice(seed=seed) for seed in range(4)]
    expected = [toy.embed(samples, 16000) for samples in voices]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda samples: toy.embed(samples, 16000), voices * 20))
    np.testing.assert_array_equal(found, expected * 20)


def test_a_pickle_holds_no_weights_and_works_in_another_process(toy):
    script = "import pickle, sys; e, x = pickle.load(sys.stdin.buffer); print(*e.embed(x, 16000))"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((toy, voice())))
    np.testing.assert_allclose(np.array(printed.split(), float), toy.embed(voice(), 16000), atol=1e-6)
    assert len(pickle.dumps(toy)) < 1000


def test_a_worker_refuses_a_file_that_has_been_replaced(tmp_path):
    pickled = pickle.dumps(load_encoder(write_toy(tmp_path / "toy.onnx")))
    write_toy(tmp_path / "toy.onnx", THREE_D_SPEAKER | {"comment": "retrained"}, seed=1)
    with pytest.raises(InputError, match="is not the encoder"):
        pickle.loads(pickled)


def test_another_export_is_accepted_and_another_encoder_is_not(toy, tmp_path):
    export = load_encoder(write_toy(tmp_path / "a.onnx", THREE_D_SPEAKER | {"comment": "a"}), expected=toy.identity)
    assert export.digest != toy.digest
    with pytest.raises(InputError, match=r"b\.onnx: is not the encoder .* which is toy\.onnx"):
        load_encoder(write_toy(tmp_path / "b.onnx", seed=1), expected=toy.identity)


def test_the_check_signal_has_not_changed():
    np.testing.assert_allclose(check_signal()[[1000, 33333, 60000]], [0.0059275, -0.0455574, 0.0340773], atol=1e-6)


def test_the_real_encoder_agrees_with_onnx_runtime_and_kaldi(encoder, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    metadata = encoder.network.metadata
    features = kaldi_fbank(metadata.full_scale * one_window(), 16000, metadata.window)
    reference = onnxruntime.InferenceSession(str(encoder_file(encoder.name)))
    expected = reference.run(None, {reference.get_inputs()[0].name: (features - features.mean(axis=0))[None]})[0][0]
    assert encoder.embed(one_window(), 16000) @ expected / np.linalg.norm(expected) > 0.999


def test_the_real_encoder_is_known_in_half_precision_but_not_after_retraining(encoder, toy, tmp_path):
    def export(name, change):
        model = onnx.load(encoder_file(encoder.name))
        for tensor in model.graph.initializer:
            if len(tensor.dims) > 1:
                weights = change(onnx.numpy_helper.to_array(tensor)).astype(np.float32)
                tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    rng = np.random.default_rng(0)
    rounded = export("rounded.onnx", lambda weights: weights.astype(np.float16))
    assert load_encoder(rounded, expected=encoder.identity, bfloat16=False).digest != encoder.digest
    for other in (export("moved.onnx", lambda weights: weights * rng.normal(1, 0.1, weights.shape)), toy.name):
        with pytest.raises(InputError, match="is not the encoder"):
            load_encoder(other, expected=encoder.identity)


def test_the_real_encoder_tells_speakers_apart(encoder, readers):
    first, second = np.array([[encoder.embed(samples, 8000) for samples in pair] for pair in readers]).swapaxes(0, 1)
    assert ((first @ second.T).argmax(axis=1) == np.arange(8)).sum() >= 7


def test_neither_the_gain_nor_the_rate_moves_a_real_embedding(encoder, readers):
    samples = readers[0][0]
    expected = encoder.embed(samples, 8000)
    for gain in (0.001, 32768):
        assert encoder.embed(gain * samples, 8000) @ expected > 0.999
    for rate in (11025, 16000, 44100):
        assert encoder.embed(soxr.resample(samples, 8000, rate), rate) @ expected > 0.98
