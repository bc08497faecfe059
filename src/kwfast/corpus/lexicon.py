"""Pronunciations: a word and then its phones on each line, as the CMU dictionary, Kaldi, HTK and the MFA write them."""

import re

from kwfast.corpus.words import NOT_A_WORD, normalise_word
from kwfast.formats.problems import Problem, Report, refuse
from kwfast.formats.text import PathLike, read_text

_NOT_A_PHONE = re.compile(r"\[.*\]|\d*\.\d+")  # HTK's output symbol, or a probability
_STRESS = re.compile(r"(?<=[A-Za-z])[012]$")


def read_lexicon(path: PathLike, report: Report = refuse) -> dict[str, tuple[str, ...]]:
    """Each normalised word's first pronunciation, without stress digits."""
    plain: dict[str, tuple[str, ...]] = {}
    marked: dict[str, tuple[str, ...]] = {}  # words that normalising changes, such as 'cause; plain ones win
    phone_of: dict[str, str] = {}
    for number, line in enumerate(read_text(path, limit=2**28).split("\n"), 1):
        if line.startswith(";;") or not (fields := line.partition(" #")[0].split()):
            continue
        for field in fields[1:]:
            if field not in phone_of:
                phone_of[field] = "" if _NOT_A_PHONE.fullmatch(field) else _STRESS.sub("", field)
        if not (phones := tuple(filter(None, map(phone_of.get, fields[1:])))):
            report(Problem(f"the word {fields[0]!r} has no phones after it", path, number))
        elif (word := normalise_word(fields[0])) not in ("", NOT_A_WORD):
            (plain if fields[0].lower() == word else marked).setdefault(word, phones)
    return marked | plain
