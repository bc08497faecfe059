"""Runs an ONNX encoder on the CPU, through OpenVINO."""

from collections import defaultdict
from threading import Lock
from typing import Any

import numpy as np

from kwfast.encoder.extra import import_openvino
from kwfast.encoder.metadata import Metadata, Shape
from kwfast.errors import InputError
from kwfast.formats.text import PathLike


class Network:
    """From (frames, filters) features to an embedding. Each call uses one core, and threads may call at once.

    It is compiled for each number of frames that it is given, which takes half a second, so give it few sizes.
    bfloat16 is used where the processor has it, unless `bfloat16` is false; it is twice as fast as float32.
    """

    def __init__(self, onnx: bytes, path: PathLike, *, bfloat16: bool = True) -> None:
        self._path, self._core = path, import_openvino().Core()
        try:
            self._model = self._core.read_model(onnx)
        except RuntimeError as error:
            raise InputError("cannot be read as an ONNX model", path) from error
        information = self._model.get_rt_info()
        properties = information["framework"].items() if "framework" in information else ()
        self.metadata = Metadata.parse(
            {key: value.astype(str) for key, value in properties},
            [_shape(port) for port in self._model.inputs],
            [_shape(port) for port in self._model.outputs],
            path,
        )
        self.bfloat16 = bfloat16 and "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._lock = Lock()
        self._idle: dict[tuple[int, ...], list[Any]] = defaultdict(list)  # inference requests, by input shape

    def __call__(self, features: np.ndarray) -> np.ndarray:
        try:
            with self._lock:
                idle = self._idle[features.shape]
                request = idle.pop() if idle else self._compile(features.shape)
            embedding = request.infer(features[None])[0][0]
        except RuntimeError as error:
            raise InputError(f"cannot be run: {str(error).strip().splitlines()[-1]}", self._path) from error
        idle.append(request)
        if embedding.shape != (self.metadata.dimension,) or not np.isfinite(embedding).all():
            raise InputError(f"does not give {self.metadata.dimension} finite numbers, as it should", self._path)
        return embedding

    def _compile(self, shape: tuple[int, ...]) -> Any:
        """Requests to one compiled model would wait for each other, so each busy thread gets a model of its own."""
        model = self._model.clone()
        model.reshape([1, *shape])
        settings = {
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,  # or every worker would be pinned to the first core
            "INFERENCE_PRECISION_HINT": "bf16" if self.bfloat16 else "f32",
        }
        return self._core.compile_model(model, "CPU", settings).create_infer_request()


def _shape(port: Any) -> Shape:
    shape = port.get_partial_shape()
    return [size.get_length() if size.is_static else None for size in shape] if shape.rank.is_static else []
