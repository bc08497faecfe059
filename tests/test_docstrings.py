"""Every public name explains itself, in NumPy's style."""

import inspect
import re
from functools import cached_property

import pytest

import kwfast


def public_names():
    for name in kwfast.__all__:
        value = getattr(kwfast, name)
        if inspect.isclass(value) or inspect.isfunction(value):
            yield name, value
        for member, held in vars(value).items() if inspect.isclass(value) else ():
            written_here = inspect.isfunction(held) and held.__module__.startswith("kwfast")
            if not member.startswith("_") and (
                written_here or isinstance(held, property | cached_property | classmethod)
            ):
                yield f"{name}.{member}", getattr(value, member)


PUBLIC = dict(public_names())
# Only kwfast's own modules call these, so a summary is enough.
STEPS = ("of", "result", "likeness", "untrained_speaker", "trials", "warnings", "utterances")
NOT_CALLED_BY_USERS = {"KwfastError", "Model", "Speaker", "Stream", *(f"Model.{step}" for step in STEPS)}


def listed(docstring, *titles):
    """The names that head the entries of these sections."""
    sections = re.findall(rf"^(?:{'|'.join(titles)})\n-+\n(.*?)(?=\n\n|\Z)", docstring, re.MULTILINE | re.DOTALL)
    heads = [line.split(" : ")[0] for section in sections for line in section.splitlines() if not line.startswith(" ")]
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_lists_the_parameters_and_what_is_returned(name):
    value = PUBLIC[name]
    assert value.__doc__
    if not callable(value) or name in NOT_CALLED_BY_USERS:
        return
    signature, docstring = inspect.signature(value), inspect.cleandoc(value.__doc__)
    parameters = {each for each in signature.parameters if each != "self" and not each.startswith("_")}
    assert listed(docstring, "Parameters", "Attributes") == parameters
    if parameters and not inspect.isclass(value) and signature.return_annotation is not None:
        assert listed(docstring, "Returns")
