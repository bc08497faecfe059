"""Praat's TextGrids, in the long or the short text form."""

import re
from collections.abc import Iterator

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_text
from kwfast.formats.transcript import MAX_TRANSCRIPT_BYTES, Transcript

# Both forms are one sequence of strings and free-standing numbers; Praat ignores everything else.
_VALUE = re.compile(r'"((?:[^"]++|"")*+)"|(?<![^\s=])([-+]?[0-9.][0-9.eE+-]*+)(?!\S)|!.*')
_WORD_TIER = re.compile(r"(?:(.*) - )?(?:words?|ort(?:-mau)?)", re.IGNORECASE)


def read_textgrid(path: PathLike) -> Transcript:
    """The tier `words`, or the tiers `SPEAKER - words` with those speakers as talkers."""
    text = read_text(path, limit=MAX_TRANSCRIPT_BYTES)
    matches = (match for match in _VALUE.finditer(text) if match.lastindex)
    talkers: list[str] = []
    words, names, read = [], [], set()

    def take(kinds: str) -> Iterator[str]:
        for kind in kinds:
            match = next(matches, None)
            if match is None or match.lastindex != (group := 1 if kind == "s" else 2):
                line = text.count("\n", 0, match.start() if match else len(text)) + 1
                wanted = "text in quotes" if kind == "s" else "a number"
                raise InputError(f"is cut short or is not a TextGrid: {wanted} should come here", path, line)
            yield match[group].replace('""', '"')

    def count(value: str) -> int:
        if not re.fullmatch("[0-9]{1,9}", value):
            raise InputError(f"is not a TextGrid: {value!r} is no count", path)
        return int(value)

    *_, tiers = take("ssnnn")
    for _ in range(count(tiers)):
        kind, name, _start, _end, size = take("ssnnn")
        entries = [tuple(take("nns" if kind == "IntervalTier" else "ns")) for _ in range(count(size))]
        names.append(name)
        if kind == "IntervalTier" and (tier := _WORD_TIER.fullmatch(name.strip())):
            if (talker := tier[1] or "") in read:
                raise InputError(f"has two tiers of words, the second {name!r}; name each `SPEAKER - words`", path)
            read.add(talker)
            words += [(label, start, end) for start, end, label in entries if label.strip()]
            talkers += [talker] * (len(words) - len(talkers))
    if next(matches, None):
        raise InputError("holds more than its counts of tiers and intervals say", path)
    if not read:
        found = ", ".join(map(repr, names[:12]))
        raise InputError(f"has no interval tier named `words` or `SPEAKER - words`, only {found}", path)
    return Transcript.of(words, path, talkers)
