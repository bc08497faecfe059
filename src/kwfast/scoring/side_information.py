"""Side information beside what calibration saw of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from kwfast.corpus.information import is_english, language_of
from kwfast.errors import InputError, suggestion

Information = Mapping[str, str]
Seen = Mapping[str, Sequence[str]]  # the values in each column


def values_seen(columns: Sequence[str], sides: Iterable[Information]) -> dict[str, list[str]]:
    values = {(column, _value(side, column)) for side in sides for column in columns}
    return {column: sorted(value for name, value in values if name == column and value) for column in columns}


def other_language(seen: Seen, groups: Iterable[Sequence[Information]]) -> np.ndarray:
    """1 for each group with a side in a language that calibration did not see, where both languages are known."""
    known = {"", *seen.get("language", ())}
    return np.array([len(known) > 1 and not known >= set(map(language_of, sides)) for sides in groups], np.float32)


def check_keys(seen: Seen, side: Information) -> None:
    """Any keyword is side information, so a misspelt column would pass for an unknown value."""
    for key in side.keys() - seen.keys():
        for column in seen.keys() - side.keys():
            if get_close_matches(key, [column], cutoff=0.8) or (len(key) > 3 and column.startswith(key)):
                raise InputError(f"this model uses no side information {key!r}; did you mean {column!r}?")


def unseen_values(seen: Seen, sides: Iterable[Information]) -> Iterator[str]:
    """A warning for each."""
    for side in sides:
        for column, values in seen.items():
            if values and (value := _value(side, column)) and value not in values:
                yield f"calibration saw no {column} {value!r}{suggestion(value, values)}"
        if not (seen.get("language") or is_english(side)):
            yield f"calibration names no language, so whether it holds for {side['language']!r} is not known"


def _value(side: Information, column: str) -> str:
    return language_of(side) if column == "language" else side.get(column, "")
