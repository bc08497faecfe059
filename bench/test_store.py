"""Shards beside NumPy's files: .npz, which has checksums as shards do, and bare .npy, which has none."""

from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

import numpy as np
import pytest

from kwfast.store.shards import Table, write_shard

CHECKED, BARE = "tuned NumPy", ".npy, unchecked"


@pytest.fixture(params=[32, 512])
def rows(request):
    rng, shape = np.random.default_rng(0), (request.param, 112, 8)
    return {"occupancy": rng.random(shape, np.float32), "first_order": rng.random((*shape, 40), np.float32)}


def writers(folder, rows):
    """Each call writes to the folder that `folder()` gives."""
    keys = [f"{number:032x}" for number in range(len(rows["occupancy"]))]
    return keys, {
        "kwfast": lambda: write_shard(folder(), keys, rows),
        CHECKED: lambda: np.savez(folder() / "rows.npz", **rows),
        BARE: lambda: [np.save(folder() / f"{field}.npy", values) for field, values in rows.items()],
    }


def test_writing(race, tmp_path, rows):
    keys, contenders = writers(lambda: Path(mkdtemp(dir=tmp_path)), rows)  # new files, as in a run

    def tidy():  # so that all write to recycled memory: a virtual machine's first touch is slower than any writer
        for folder in tmp_path.iterdir():
            rmtree(folder)

    stage = f"Writing {len(keys)} sides to the store"
    race(stage, contenders, work=len(keys), unit="sides", targets={CHECKED: 1}, rounds=20, tidy=tidy)


def test_reading(race, tmp_path, rows):
    keys, contenders = writers(lambda: tmp_path, rows)
    for write in contenders.values():
        write()
    table = Table(tmp_path)
    table.discover()
    contenders = {
        "kwfast": lambda: table.read(keys),
        CHECKED: lambda: dict(np.load(tmp_path / "rows.npz")),
        BARE: lambda: [np.load(tmp_path / f"{field}.npy") for field in rows],
    }
    stage = f"Reading {len(keys)} sides from the store"
    race(stage, contenders, work=len(keys), unit="sides", targets={CHECKED: 1}, rounds=20)
