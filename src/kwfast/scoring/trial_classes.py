"""The side-information class of each trial, for bilinear fusion."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kwfast.corpus.information import is_english
from kwfast.errors import InputError

Information = Mapping[str, str]
Scheme = str | tuple[str, ...]

UNKNOWN, MIXED = "unknown", "mixed"


def trial_classes(
    scheme: Scheme,
    enrolment_information: Sequence[Sequence[Information]],
    test_information: Sequence[Information],
    model_index: ArrayLike,
    test_index: ArrayLike,
) -> NDArray[np.str_]:
    """The class (T,) of each trial of model `model_index[t]`, given by its sides, against test side `test_index[t]`.

    Scheme "12" is the 2008 paper's: English or not, gender, and channel pair, as in "english f tel-mic". Scheme "4"
    keeps the three channel pairs of English trials and pools all "non-english" ones. A tuple names columns of
    sides.tsv, whose values in enrolment and test form the class, as in "room=a/b"; the empty tuple gives one class.
    A value that is not known makes a class of its own.
    """
    describe, name = _rules(scheme)
    models, model_kind = _kinds([describe(sides) for sides in enrolment_information])
    tests, test_kind = _kinds([describe([side]) for side in test_information])
    pairs = model_kind[np.asarray(model_index, dtype=np.intp)] * len(tests)
    pairs += test_kind[np.asarray(test_index, dtype=np.intp)]
    present = np.unique(pairs)
    names = [name(models[pair // len(tests)], tests[pair % len(tests)]) for pair in present.tolist()]
    return np.array(names, dtype=np.str_)[np.searchsorted(present, pairs)]


# All that a scheme needs to know of a model or a test side. There are few kinds, so few classes have to be spelled.
_Kind = tuple[str, ...]


def _kinds(descriptions: list[_Kind]) -> tuple[list[_Kind], NDArray[np.intp]]:
    numbers: dict[_Kind, int] = {}
    index = np.array([numbers.setdefault(kind, len(numbers)) for kind in descriptions], dtype=np.intp)
    return list(numbers), index


def _rules(scheme: Scheme) -> tuple[Callable[[Sequence[Information]], _Kind], Callable[[_Kind, _Kind], str]]:
    if scheme == "12":
        return _paper_kind, lambda model, test: " ".join(_paper_class(model, test))
    if scheme == "4":
        return _paper_kind, _one_of_four
    if isinstance(scheme, str):
        raise InputError(f'side-information classes are "12", "4" or a list of columns, not {scheme!r}')
    return (
        lambda sides: tuple(common_value(sides, column) for column in scheme),
        lambda model, test: " ".join(map("{}={}/{}".format, scheme, model, test)) or "all",
    )


def common_value(sides: Sequence[Information], column: str) -> str:
    """The value that these sides share in a column, or UNKNOWN, or MIXED."""
    values = {side.get(column) or UNKNOWN for side in sides} - {UNKNOWN}
    return MIXED if len(values) > 1 else next(iter(values), UNKNOWN)


def _paper_kind(sides: Sequence[Information]) -> _Kind:
    # As with the per-condition SVMs, an enrolment is telephone only if all its sides are.
    channels = {side.get("channel_type") for side in sides}
    channel = "tel" if channels == {"tel"} else "mic" if "mic" in channels else UNKNOWN
    return "english" if all(map(is_english, sides)) else "non-english", common_value(sides, "gender"), channel


def _paper_class(model: _Kind, test: _Kind) -> tuple[str, str, str]:
    languages, genders, channels = zip(model, test, strict=True)
    return (
        "non-english" if "non-english" in languages else "english",
        common_value([{"gender": gender} for gender in genders], "gender"),
        UNKNOWN if UNKNOWN in channels else "-".join(sorted(channels, reverse=True)),
    )


def _one_of_four(model: _Kind, test: _Kind) -> str:
    language, _, channels = _paper_class(model, test)
    return f"{language} {channels}" if language == "english" else language
