"""Tiny ONNX encoders with random weights, and Kaldi's filterbank as an oracle."""

import kaldi_native_fbank
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

THREE_D_SPEAKER = {
    "framework": "3d-speaker",
    "sample_rate": "16000",
    "output_dim": "24",
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}
WESPEAKER = {"framework": "wespeaker", "sample_rate": "16000", "output_dim": "24", "normalize_samples": "0"}


def toy_weights(seed=0, filters=80):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(filters, 64)).astype(np.float32), rng.normal(size=(64, 24)).astype(np.float32)


def toy_embedding(features, seed=0):
    """What the toy encoder gives for these features, at unit length."""
    first, second = toy_weights(seed)
    vector = np.tanh(features @ first).mean(axis=0) @ second
    return vector / np.linalg.norm(vector)


def write_toy(path, properties=THREE_D_SPEAKER, *, seed=0, shape=("N", "T", 80), activation="Tanh"):
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["hidden"]),
        helper.make_node(activation, ["hidden"], ["active"]),
        helper.make_node("ReduceMean", ["active"], ["pooled"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["pooled", "second"], ["embedding"]),
    ]
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["N", 24])],
        list(map(numpy_helper.from_array, toy_weights(seed, shape[-1]), ["first", "second"])),
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {key: value for key, value in properties.items() if value is not None})
    onnx.save(model, path)
    return path


def kaldi_fbank(samples, rate, window="povey", filters=80):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither, options.frame_opts.window_type = rate, 0, window
    options.mel_opts.num_bins = filters
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(rate, np.asarray(samples, np.float32).tolist())
    bank.input_finished()
    return np.array([bank.get_frame(t) for t in range(bank.num_frames_ready)]).reshape(-1, filters)
