from functools import cache

import pytest

from kwfast.corpus.simulate import write_simulated_corpus
from tests.corpus.rewriting import rewritten


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A small simulated corpus. Tests must not change it."""
    folder = tmp_path_factory.mktemp("original")
    sizes = {"background_speakers": 10, "dev_speakers": 8, "eval_speakers": 4}
    write_simulated_corpus(folder, **sizes, sides_per_speaker=4, seconds=6)
    return folder


@pytest.fixture(scope="session")
def prepared_from(original, tmp_path_factory):
    """Gives the corpus that `prepare` makes of the original in another form."""
    return cache(lambda form: rewritten(original, form, tmp_path_factory.mktemp(form)))
