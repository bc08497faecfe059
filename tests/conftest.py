from pathlib import Path

import pytest
from hypothesis import settings

import kwfast
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.simulate import write_simulated_corpus

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The outside data, in a folder `shared` beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "samples").is_dir():
        pytest.skip("the outside data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def simulated_corpus(tmp_path_factory):
    """The folder of a small simulated corpus. Tests copy it before they change it."""
    folder = tmp_path_factory.mktemp("corpus")
    sizes = {"background_speakers": 12, "dev_speakers": 8, "eval_speakers": 4}
    write_simulated_corpus(folder, **sizes, sides_per_speaker=4, seconds=6)
    return folder


@pytest.fixture(scope="session")
def finished_run(simulated_corpus, tmp_path_factory):
    """The folder of the default run on that corpus."""
    folder = tmp_path_factory.mktemp("run")
    kwfast.run(simulated_corpus, folder)
    return folder


@pytest.fixture(scope="session")
def default_model(finished_run):
    return kwfast.load(finished_run / "model.h5")


@pytest.fixture(scope="session")
def simulated_sides(simulated_corpus):
    """Its sides by id, such as "eval00-1" for the second side of the first eval speaker."""
    return {id: entry.side for id, entry in read_corpus(simulated_corpus).entries.items()}
