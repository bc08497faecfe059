"""Small files that claim, or expand to, far more than memory holds."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest

from kwfast.errors import DamagedFileError, InputError
from kwfast.formats import audio
from kwfast.store.files import checksum, writing
from kwfast.store.records import read_record, write_record
from kwfast.store.schema import INDEX_FILE, LIST_FILE, MODEL_FILE, stored
from kwfast.store.shards import Table, write_shard
from tests.formats.audio_files import ffmpeg, piped_flac, resized, sndfile, sweep

CAPPED = """
import resource, sys, kwfast
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
for path in sys.argv[1:]:
    try:
        kwfast.load(path) if path.endswith(".h5") else kwfast.Side(path).read_audio()
    except kwfast.InputError as error:
        print(error)
"""


@stored("first second")
class Pair:
    first: np.ndarray
    second: np.ndarray


def claim_a_terabyte(path, name, shape=(10**12,)):
    with h5py.File(path, "r+") as file:
        file.pop(name, None)
        file.create_dataset(name, shape, np.uint8).attrs["checksum"] = np.uint64(0)


def write_oversized(folder):
    """Gives the paths, each with what its refusal must say."""
    with writing(model := folder / "model.h5", MODEL_FILE):
        pass
    claim_a_terabyte(model, "contents.json")
    flac = bytearray(sndfile(sweep(), "FLAC"))
    flac[21:26] = b"\xff" * 5  # 2**36 samples
    files = {
        "claims.flac": (flac, "past the limits"),
        "claims.rf64": (resized(sndfile(sweep(), "RF64"), b"ds64", 10**12, "<Q", 12), "cut short"),
        "claims.mp3": (resized(sndfile(sweep(), "MP3"), b"Xing", 2**31 - 1, ">I", 4), "past the limits"),
        "expands.flac": (sndfile(np.zeros(600_000, np.int16), "FLAC", rate=1000) * 10**3, "past the limits"),
        "fills-memory.flac": (sndfile(np.zeros(2**23, np.int16), "FLAC", rate=48000) * 63, "too long for the memory"),
    }
    for name, (content, _) in files.items():
        (folder / name).write_bytes(content)
    return {model: "claims 1,000,000,000,000 bytes"} | {folder / name: said for name, (_, said) in files.items()}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_each_is_refused_under_a_cap_of_2_gb(tmp_path):
    files = write_oversized(tmp_path)
    lines = subprocess.check_output([sys.executable, "-c", CAPPED, *files], text=True).splitlines()
    for line, (path, said) in zip(lines, files.items(), strict=True):
        assert line.startswith(str(path)) and said in line


@pytest.mark.parametrize(
    "content", [piped_flac(sweep()), ffmpeg(sweep(), "matroska", "flac", pipe=True)], ids=["FLAC", "Matroska"]
)
def test_a_stream_without_a_length_is_held_to_the_limit(monkeypatch, content):
    monkeypatch.setattr(audio, "MAX_SECONDS", 3)
    for read in audio.read_audio, audio.read_header:
        with pytest.raises(InputError, match="past the limits"):
            read(content)
    assert len(audio.read_audio(content, None, 2, 4)[0]) == 16000


@pytest.mark.parametrize("kind", [MODEL_FILE, LIST_FILE, INDEX_FILE])
@pytest.mark.parametrize("name", ["contents.json", "first"])
def test_a_record_that_claims_a_terabyte(tmp_path, kind, name):
    write_record(path := tmp_path / "a.h5", kind, Pair(np.ones(3), np.ones(3)))
    claim_a_terabyte(path, name)
    with pytest.raises(DamagedFileError, match="bytes that the file does not hold"):
        read_record(path, kind, Pair)


def test_a_record_that_holds_one_array_under_several_names(tmp_path):
    write_record(path := tmp_path / "a.h5", "test", Pair(np.ones(10**4), np.ones(3)))
    with h5py.File(path, "r+") as file:
        first = json.loads(file.pop("contents.json")[()].tobytes())["first"]
        file["link"] = file["first"]
        tree = {"first": first, "second": first | {"dataset": "link"}}
        file["contents.json"] = contents = np.frombuffer(json.dumps(tree).encode(), "u1")
        file["contents.json"].attrs["checksum"] = np.uint64(checksum(contents))
    with pytest.raises(DamagedFileError, match="claim more bytes than it holds"):
        read_record(path, "test", Pair)


@pytest.mark.parametrize(
    ("name", "shape"), [("keys", (10**12,)), ("checksums", (10**12,)), ("rows", (1, 10**12)), ("rows", (0, 10**8))]
)
def test_a_shard_that_claims_a_terabyte(tmp_path, name, shape):
    claim_a_terabyte(write_shard(tmp_path, ["a"], {"rows": np.ones((1, 3))}), name, shape)
    with pytest.raises(DamagedFileError, match=r"does not hold|lacks rows"):
        (table := Table(tmp_path)).discover()
        table.read(["a"])
