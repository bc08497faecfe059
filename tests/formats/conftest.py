import pytest


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Saves text or bytes under a name, in a new folder each time, and gives the path."""
    root = tmp_path_factory.mktemp("saved")
    numbers = iter(range(10**9))

    def save(name, content):
        path = root / str(next(numbers)) / name
        path.parent.mkdir()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
