"""A test module that imports this fixture runs once on each instruction set this machine has."""

import pytest

from kwfast.acoustic.threads import INSTRUCTION_SETS, instruction_set

AVAILABLE = INSTRUCTION_SETS[: INSTRUCTION_SETS.index(instruction_set()) + 1]


@pytest.fixture(scope="module", params=AVAILABLE, autouse=True)
def every_instruction_set(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KWFAST_INSTRUCTION_SET", request.param)
        assert instruction_set() == request.param
        yield
