"""Pronunciations: a word and then its phones on each line, as the CMU dictionary, Kaldi, HTK and the MFA write them."""

import re
from itertools import dropwhile

from kwfast.corpus.words import NOT_A_WORD, normalise_word
from kwfast.formats.problems import Problem, Report, refuse
from kwfast.formats.text import PathLike, read_lines

MAX_LEXICON_BYTES, MAX_LEXICON_LINES = 2**27, 2_000_000

_FRACTION = r"\d*\.\d+(?:[eE][-+]?\d+)?|\d\.?[eE]-\d+|\d\."
_NUMBER = re.compile(rf"{_FRACTION}|\d+")
_NOT_A_PHONE = re.compile(rf"\[.*\]|{_FRACTION}")  # HTK's output symbol, or a probability
_ENTRY = re.compile(r"(\S+)\s*(?:\[\S*\]\s+)?(.*)")
_STRESS = re.compile(r"(?<=[A-Za-z])[012]$")


def read_lexicon(path: PathLike, report: Report = refuse) -> dict[str, tuple[str, ...]]:
    """Each normalised word's first pronunciation, without stress digits."""
    plain: dict[str, tuple[str, ...]] = {}
    marked: dict[str, tuple[str, ...]] = {}  # words that normalising changes, such as 'cause; plain ones win
    phone_of: dict[str, str] = {}
    entries = _entries(path)
    # Kaldi writes a probability of 1.0 as 1, which is also a tone in some lexicons and a vowel in X-SAMPA.
    is_weighted = all(_is_probability(rest.split(maxsplit=1)[0]) for _, _, rest in entries if rest)
    one_is_probability = is_weighted or not any("1" in _after_numbers(rest.split()) for _, _, rest in entries)
    for number, written, rest in entries:
        fields = rest.split()
        if one_is_probability and fields and _is_probability(fields[0]):
            has_silence_figures = len(fields) > 4 and all(map(_NUMBER.fullmatch, fields[1:4])) and "." in fields[1]
            fields = fields[4 if has_silence_figures else 1 :]
        for field in fields:
            if field not in phone_of:
                phone_of[field] = "" if _NOT_A_PHONE.fullmatch(field) else _STRESS.sub("", field)
        if not (phones := tuple(filter(None, map(phone_of.get, fields)))):
            report(Problem(f"the word {written!r} has no phones after it", path, number))
        elif (word := normalise_word(written)) not in ("", NOT_A_WORD):
            (plain if written.lower() == word else marked).setdefault(word, phones)
    return marked | plain


def _entries(path: PathLike) -> list[tuple[int, str, str]]:
    """Each line's number, its word, and what follows that and HTK's output symbol."""
    lines = read_lines(path, limit=MAX_LEXICON_BYTES, most=MAX_LEXICON_LINES)
    found = (
        (number, _ENTRY.match(line.partition(" #")[0])) for number, line in lines if not line.startswith((";;", "# "))
    )
    return [(number, entry[1], entry[2]) for number, entry in found if entry]


def _is_probability(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field)) and float(field) <= 1


def _after_numbers(fields: list[str]) -> list[str]:
    return list(dropwhile(_NUMBER.fullmatch, fields[:-1])) + fields[-1:]
