"""Imports the libraries of the extra `neural`, with their telemetry switched off."""

import os
import sys
from importlib import import_module
from threading import Lock
from types import ModuleType

from kwfast.errors import KwfastError

_importing = Lock()


def import_openvino() -> ModuleType:
    """OpenVINO reports its own import over the network, unless its telemetry package seems not to be installed."""
    with _importing:
        if "openvino" in sys.modules:
            return _imported("openvino")
        loaded = sys.modules.get("openvino_telemetry")
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # makes its import fail
        try:
            return _imported("openvino")
        finally:
            del sys.modules["openvino_telemetry"]
            if loaded is not None:
                sys.modules["openvino_telemetry"] = loaded


def import_hub() -> ModuleType:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    return _imported("huggingface_hub")


def _imported(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise KwfastError(f"the speaker encoder needs an extra: pip install 'kwfast[neural]' ({error})") from error
