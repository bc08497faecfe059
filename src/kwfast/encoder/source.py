"""Finds an encoder's ONNX file, and downloads it from the Hugging Face Hub the first time."""

import os
import re
from pathlib import Path

from kwfast.encoder.extra import import_hub
from kwfast.errors import InputError
from kwfast.formats.text import PathLike

# 3D-Speaker's CAM++ (Apache-2.0), as exported for sherpa-onnx.
DEFAULT_ENCODER = "csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"

_HUB_NAME = re.compile(r"(?P<repository>(?P<owner>\w[\w.-]*)/[\w.-]+)/(?P<file>.+\.onnx)")


def encoder_name(given: PathLike | None = None, default: str = DEFAULT_ENCODER) -> str:
    """The encoder that was given, or else the one in KWFAST_ENCODER, or else the default."""
    return os.fspath(given or os.environ.get("KWFAST_ENCODER") or default)


def hub_name(name: str) -> tuple[str, str] | None:
    """The repository and file of OWNER/REPOSITORY/FILE.onnx; None for a path."""
    match = _HUB_NAME.fullmatch(name)
    # If the first part is a folder here, this is a path, and a misspelt path must not be sent to the hub.
    return None if match is None or Path(match["owner"]).is_dir() else (match["repository"], match["file"])


def encoder_file(name: str) -> Path:
    """The file that a path or a hub name stands for. Once it is on disk, no connection is opened."""
    if on_hub := hub_name(name):
        return _downloaded(*on_hub)
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError("there is no such file; an encoder is an ONNX file, or OWNER/REPOSITORY/FILE.onnx", name)
    return path


def _downloaded(repository: str, file: str) -> Path:
    hub = import_hub()
    try:
        # The cache comes first, because `hf_hub_download` would ask the hub for a newer version each time.
        cached = hub.try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(repository, file))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"the encoder {file} could not be downloaded from the Hugging Face repository {repository}. To work "
            f"offline, copy that file here and give its path in KWFAST_ENCODER or --encoder. The cause: {cause}"
        ) from error
