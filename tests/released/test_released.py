import json
from pathlib import Path

import pytest

import kwfast
from kwfast.store.files import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_released_files_open_and_give_what_they_gave(version):
    folder = Path(__file__).with_name(f"version-{version}")
    expected = json.loads((folder / "expected.json").read_text())
    result = kwfast.WatchList(folder / "list.h5").verify(
        "known", kwfast.Side(folder / "test.flac", words=expected["words"])
    )
    assert result.llr == pytest.approx(expected["llr"], abs=0.01)
    assert result.scores == pytest.approx(expected["scores"], abs=0.01)
    store = kwfast.Store(folder / "store")
    assert store.supervectors("gmm", ["dev00-1"])[0] == pytest.approx(expected["vector"], abs=1e-5)
    assert all(len(store.supervectors(system)) == 32 for system in store.systems)
