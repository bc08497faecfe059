import json
import os
import shutil
import sys
import threading
from contextlib import nullcontext

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kwfast
from kwfast.errors import DamagedFileError
from kwfast.formats.atomic import replacing
from kwfast.store.ragged import Ragged, join, merged, take
from kwfast.store.records import identity, read_record, write_record
from kwfast.store.schema import stored
from kwfast.store.shards import Table, write_shard
from tests.permissions import is_private

ON_WINDOWS = sys.platform == "win32"


@stored("arrays note")
class Record:
    arrays: dict[str, np.ndarray]
    note: str


RECORD = Record({"a/b": np.arange(600.0), "..": np.array(["é", ""]), "": np.zeros((0, 3), np.uint8)}, "text")


def test_a_record_comes_back_whatever_its_keys(tmp_path):
    write_record(tmp_path / "record.h5", "test", RECORD)
    assert identity(read_record(tmp_path / "record.h5", "test", Record)) == identity(RECORD)
    with pytest.raises(kwfast.InputError, match="is not a kwfast model but a test"):
        kwfast.load(tmp_path / "record.h5")


def test_a_changed_byte_is_named_or_harmless(tmp_path):
    write_record(path := tmp_path / "record.h5", "test", RECORD)
    content, refused = path.read_bytes(), 0
    for place in range(0, len(content), 53):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :])
        try:
            assert identity(read_record(path, "test", Record)) == identity(RECORD)
        except kwfast.InputError as error:
            refused += "record.h5" in str(error)
    assert refused > 600 * 8 / 53


def test_a_later_format_is_refused(tmp_path):
    write_record(tmp_path / "record.h5", "test", RECORD)
    with h5py.File(tmp_path / "record.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(kwfast.InputError, match="format version 99; upgrade"):
        read_record(tmp_path / "record.h5", "test", Record)


def test_writing_while_another_reads_empties_nothing(tmp_path):
    """h5py 1864. Windows refuses the writer."""
    write_record(path := tmp_path / "record.h5", "test", Record({"x": np.arange(3)}, "old"))
    with h5py.File(path) as reader:
        with pytest.raises(kwfast.KwfastError, match="cannot be written") if ON_WINDOWS else nullcontext():
            write_record(path, "test", RECORD)
        assert reader["arrays/x"][()].tolist() == [0, 1, 2]
    assert read_record(path, "test", Record).note == ("old" if ON_WINDOWS else "text")
    assert list(tmp_path.iterdir()) == [path]


def test_a_brief_reader_does_not_stop_a_writer(tmp_path):
    write_record(path := tmp_path / "record.h5", "test", Record({"x": np.arange(3)}, "old"))
    threading.Timer(0.2, path.open("rb").close).start()
    write_record(path, "test", RECORD)
    assert read_record(path, "test", Record).note == "text"


def test_a_last_byte_of_ctrl_z_is_kept(tmp_path):
    with replacing(tmp_path / "file") as temporary:
        temporary.write_bytes(b"\r\n\x1a")
    assert (tmp_path / "file").read_bytes() == b"\r\n\x1a"


def test_a_record_is_for_its_owner_alone(tmp_path):
    write_record(tmp_path / "record.h5", "test", RECORD)
    assert is_private(tmp_path / "record.h5")


def test_a_shard_of_another_model_is_refused(tmp_path):
    shard = write_shard(tmp_path / "one", ["key"], {"values": np.ones((1, 4))})
    shutil.copytree(shard.parent, tmp_path / "other")
    with pytest.raises(kwfast.InputError, match="made by another model"):
        Table(tmp_path / "other").discover()


@given(st.lists(st.lists(st.integers(0, 9), max_size=4), min_size=1, max_size=6), st.data())
def test_batches_split_and_join_as_lists_do(members, data):
    batch = {"rows": Ragged.of([np.array(member, int) for member in members])}
    chosen = data.draw(st.lists(st.integers(0, len(members) - 1)))
    both = join([take(batch, chosen), batch])
    expected = [members[number] for number in chosen] + members
    assert [both["rows"][number].tolist() for number in range(len(expected))] == expected
    assert merged(both, [len(chosen), len(members)])["rows"][1].tolist() == [
        value for member in members for value in member
    ]


def test_the_store_holds_every_side_and_plain_h5py_reads_it(finished_run, simulated_sides, default_model):
    with h5py.File(finished_run / "store/index.h5") as file:
        index = json.loads(file["contents.json"][()].tobytes())
        means = file[index["units"]["words"]["means"][0]["dataset"]][()]
    key, tau = index["sides"]["dev03-1"]["key"].encode(), index["systems"]["hmm_supervector"]["tau"]
    for path in (finished_run / "store" / index["units"]["words"]["table"]).iterdir():
        with h5py.File(path) as shard:
            for row in np.flatnonzero(shard["keys"][()] == key):
                expected = (shard["first_order_0"][row] + tau * means) / (shard["occupancy_0"][row][..., None] + tau)
    with kwfast.Store(finished_run / "store") as store:
        assert store.sides == list(simulated_sides) and store.model_identity == default_model.identity
        vectors = store.supervectors("hmm_supervector", ["eval00-0", "dev03-1", "eval00-0"])
        np.testing.assert_allclose(vectors[1, : means.size], expected.ravel(), atol=1e-5)
        np.testing.assert_array_equal(vectors[0], store.supervectors("hmm_supervector")[store.sides.index("eval00-0")])
        with pytest.raises(kwfast.InputError, match="no side 'dev03-7'"):
            store.supervectors("hmm_supervector", ["dev03-7"])
        with pytest.raises(kwfast.InputError, match="did you mean 'hmm_supervector'"):
            store.supervectors("hmm_supervectors", store.sides)


def test_a_damaged_row_is_named(finished_run, tmp_path):
    store = shutil.copytree(finished_run / "store", tmp_path / "store")
    for path in store.glob("*/*.h5"):
        with h5py.File(path, "r+") as shard:
            if "first_order_0" in shard:
                shard["first_order_0"][:, 0, 0, 0] += 1
    with pytest.raises(DamagedFileError, match=r"\.h5: is damaged: a row fails its checksum"):
        kwfast.Store(store).supervectors("hmm_supervector")


def test_renaming_a_class_or_its_fields_changes_no_file_and_no_identity(tmp_path):
    @stored("arrays note", note="remark")
    class Renamed:
        remark: str
        arrays: dict[str, np.ndarray]

    write_record(tmp_path / "record.h5", "test", RECORD)
    renamed = read_record(tmp_path / "record.h5", "test", Renamed)
    assert renamed.remark == "text" and identity(renamed) == identity(RECORD)


def test_rows_may_differ_in_length(tmp_path):
    codes = np.fromiter((np.arange(size, dtype=np.uint32) for size in (3, 0, 5)), object)
    write_shard(tmp_path, ["a", "b", "c"], {"codes": codes})
    (table := Table(tmp_path)).discover()
    assert [row.tolist() for row in table.read(["c", "a", "b"])["codes"]] == [[0, 1, 2, 3, 4], [0, 1, 2], []]


@pytest.mark.skipif(ON_WINDOWS, reason="Windows cannot sync a folder")
def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, (tmp_path / "a.h5").exists())))
    write_record(tmp_path / "a.h5", "test", RECORD)
    assert synced == [((tmp_path / "a.h5").stat().st_ino, False), (tmp_path.stat().st_ino, True)]
