"""A list's file under several writers, kills, a full disk and damage."""

import multiprocessing
import os
import random
import sqlite3
import time
from contextlib import closing
from itertools import count

import pytest

import kwfast
from kwfast.api.list_file import ListFile
from kwfast.errors import DamagedFileError
from kwfast.store.list_tables import Row
from tests.jobs import QUICK
from tests.lists import traces_of
from tests.permissions import is_private

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module")
def model(simulated_corpus):
    return kwfast.train(simulated_corpus, QUICK)


@pytest.fixture
def callers(model, simulated_sides, tmp_path):
    callers = kwfast.WatchList(tmp_path / "callers.db", model)
    callers.enroll_many({name: simulated_sides[f"{name}-0"] for name in ("dev00", "dev01")})
    return callers


def started(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


@needs_fork
def test_four_writers_a_reader_and_25_kills_lose_nothing(callers, simulated_sides, tmp_path):
    side, test, log = simulated_sides["eval00-0"], simulated_sides["dev00-1"], tmp_path / "log"
    expected, rng = callers.verify("dev00", test).llr, random.Random(0)
    log.touch()

    def note(text):
        with log.open("a") as file:
            file.write(f"{text}\n")

    def write(writer):
        for number in count():
            name = f"{writer}.{number}"
            callers.enroll_many({f"{name} a": side, f"{name} b": side, "shared": side}, existing="replace")
            note(name)

    def read():
        while True:
            assert callers.identify(test, top=1).candidates == [("dev00", pytest.approx(expected, abs=1e-3))]
            note("read")

    reader, writers = started(read), [started(write, number) for number in range(4)]
    try:
        for kill in range(25):
            size, deadline = log.stat().st_size, time.monotonic() + 60
            while log.stat().st_size == size or (kill % 2 and not (tmp_path / "callers.db-journal").exists()):
                assert time.monotonic() < deadline  # every other kill comes while somebody is committing
                time.sleep(0.0002)
            holder = rng.randrange(4)
            for victim in range(4) if kill % 2 else [holder]:
                assert writers[victim].is_alive()
                writers[victim].kill()
            for victim in range(4) if kill % 2 else [holder]:
                writers[victim].join()
                writers[victim] = started(write, f"{kill}-{victim}")
        while {"read"} >= set(log.read_text().split()) and time.monotonic() < deadline:
            time.sleep(0.01)
        assert reader.is_alive()
    finally:
        for process in (reader, *writers):
            process.kill()
            process.join()
    names, noted = kwfast.WatchList(callers.path).names, set(log.read_text().split())
    first, second = ({name[:-2] for name in names if name.endswith(end)} for end in (" a", " b"))
    assert "read" in noted and first == second >= noted - {"read"} != set()
    assert len(callers) == len(names) == 2 * len(first) + 3 == len(callers.identify(test, top=9999).candidates)
    with closing(sqlite3.connect(callers.path)) as file:
        assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@needs_fork
@pytest.mark.parametrize("room", [0.1, 0.9, 1.1])
def test_a_full_disk_loses_nothing(callers, simulated_sides, room):
    """A limit on the size of files stands in for it, and stops the journal or the list itself."""
    import resource

    test = simulated_sides["dev00-1"]
    expected = callers.identify(test)

    def write():
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * callers.path.stat().st_size), -1))
        with pytest.raises(kwfast.KwfastError, match=r"callers\.db: cannot be"):
            callers.enroll("dev00", simulated_sides["eval00-0"], existing="replace", keep_audio=True)

    (process := started(write)).join()
    assert process.exitcode == 0 and kwfast.WatchList(callers.path).identify(test) == expected
    callers.enroll("new", simulated_sides["eval00-0"])
    assert callers.names == ["dev00", "dev01", "new"]


def test_no_bytes_outlast_a_speaker_however_the_rows_have_moved(tmp_path):
    file, rng, listed, gone = ListFile(tmp_path / "list"), random.Random(0), {}, []
    file.rewrite("model", [])
    ids = count(1)
    for _ in range(40):
        removed = rng.sample(sorted(listed), len(listed) // 4)
        marks = [f"<{rng.getrandbits(48):x}>" for _ in range(40)]
        file.update(removed, [Row(mark, mark.encode() * rng.randrange(200)) for mark in marks])
        gone += [listed.pop(id) for id in removed]
        listed |= {next(ids): mark for mark in marks}
    content = file.path.read_bytes()
    assert all(mark.encode() in content for mark in listed.values()) and list(tmp_path.iterdir()) == [file.path]
    assert not any(mark.encode() in content for mark in gone)


def test_the_journal_is_as_private_as_the_list(tmp_path):
    def rows():
        yield Row("first", b"")
        assert is_private(tmp_path / "50% #1 話-journal")

    (file := ListFile(tmp_path / "50% #1 話")).rewrite("model", [Row("old", b"")])
    file.update([1], rows())
    assert list(tmp_path.iterdir()) == [file.path]


def test_forgetting_takes_the_kept_audio_and_what_was_replaced(callers, simulated_sides):
    callers.enroll("leaver", simulated_sides["eval00-0"], keep_audio=True)
    traces = traces_of(callers, "leaver")
    callers.enroll("leaver", simulated_sides["eval00-1"], existing="replace", keep_audio=True)
    traces += traces_of(callers, "leaver")
    callers.enroll("later", simulated_sides["eval01-0"])
    assert sum(trace in callers.path.read_bytes() for trace in traces) > 20
    callers.forget("leaver")
    assert not any(trace in path.read_bytes() for path in callers.path.parent.iterdir() for trace in traces)


def test_damage_is_named(callers, simulated_sides):
    whole, test = callers.path.read_bytes(), simulated_sides["dev00-1"]
    flipped = [whole.replace(trace, trace[::-1]) for trace in traces_of(callers, "dev00")[:14] if trace in whole]
    for content in (whole[:-99], whole[: len(whole) // 2], whole[:200], whole[:1024] + bytes(len(whole)), *flipped):
        callers.path.write_bytes(content)
        with pytest.raises(DamagedFileError, match=r"callers\.db: is damaged"):
            kwfast.WatchList(callers.path).identify(test)


def test_other_files_are_never_replaced(model, simulated_sides, tmp_path):
    with closing(sqlite3.connect(tmp_path / "mine.db")) as own:
        own.execute("CREATE TABLE list (model, size)")
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "new-journal").write_text("Dear diary")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("mine.db", "notes", "new"):
        with pytest.raises(kwfast.InputError, match=r"not a kwfast watch-list|would be lost"):
            kwfast.WatchList(tmp_path / name, model).enroll("a", simulated_sides["dev00-0"])
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_later_format_is_refused(callers):
    with closing(sqlite3.connect(callers.path)) as file:
        file.execute("PRAGMA user_version = 99")
    with pytest.raises(kwfast.InputError, match="format version 99; upgrade"):
        kwfast.WatchList(callers.path)
