import os

import pytest

from kwfast.encoder.encoder import load_encoder
from tests.encoder.toys import write_toy


@pytest.fixture(scope="session")
def encoder():
    """A real speaker encoder."""
    if not os.environ.get("KWFAST_ENCODER"):
        pytest.skip("KWFAST_ENCODER does not name a speaker encoder")
    return load_encoder()


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return load_encoder(write_toy(tmp_path_factory.mktemp("encoder") / "toy.onnx"), bfloat16=False)
