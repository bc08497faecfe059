"""Praat's TextGrids, in the long or the short text form."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from textwrap import indent

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, plain_name
from kwfast.formats.transcript import MAX_TRANSCRIPT_BYTES, Transcript, are_phrases, read_limited

MAX_LINES = 4_000_000
MAX_INTERVALS = 1_000_000

# Both forms are one sequence of strings and free-standing numbers; Praat ignores everything else.
_VALUE = re.compile(r'"((?:[^"]++|"")*+)"|(?<![^\s=])([-+]?[0-9.][0-9.,eE+-]*+)(?!\S)|!.*')
_STRING, _NUMBER = 1, 2
# As the Montreal Forced Aligner, WebMAUS and ELAN name them.
_WORD_TIER = re.compile(r"(?:(.*) - )?(?:words?|ort(?:-mau)?)(?:@(.*))?", re.IGNORECASE)
_PHONE_TIER = re.compile(r"(.* - )?(phon(e|eme)?s?|mau)(@.*)?", re.IGNORECASE)

_Interval = tuple[str, str, str]  # its label, start and end, as written


def read_textgrid(path: PathLike) -> Transcript:
    """The tiers `words`, `SPEAKER - words` or `words@SPEAKER`, with those speakers as talkers.

    Failing these, each tier that could hold words, with its name as the talker.
    """
    tiers = list(_interval_tiers(read_limited(path, MAX_TRANSCRIPT_BYTES, MAX_LINES), path))
    chosen: dict[str, list[_Interval]] = {}
    for name, intervals in tiers:
        if tier := _WORD_TIER.fullmatch(name):
            if (talker := tier[1] or tier[2] or "") in chosen:
                raise InputError(f"has two tiers of words, the second {name!r}; name each `SPEAKER - words`", path)
            chosen[talker] = intervals
    must_be_named = not chosen and len(tiers) > 1
    chosen = chosen or {
        name: intervals
        for name, intervals in tiers
        if not _PHONE_TIER.fullmatch(name) and not are_phrases([label for label, _, _ in intervals])
    }
    if not chosen:
        found = ", ".join(repr(name) for name, _ in tiers[:12]) or "points"
        raise InputError(f"has no interval tier named `words` or with a word in each interval, only {found}", path)
    words = Transcript.of(((*interval, talker) for talker in chosen for interval in chosen[talker]), path)
    return replace(words, talkers_are_tiers=must_be_named)


def textgrid_text(words: Iterable[tuple[str, float, float]], duration: float) -> str:
    """The long form, with one tier, `words`, from `(word, start, end)` in order and without overlaps."""
    intervals, reached = [], 0.0
    for word, start, end in words:
        intervals += [("", reached, start)] * (start > reached) + [(word.replace('"', '""'), start, reached := end)]
    intervals += [("", reached, duration)] * (duration > reached)
    times = f"xmin = 0\nxmax = {max(duration, reached)}\n"
    tier = f'class = "IntervalTier"\nname = "words"\n{times}intervals: size = {len(intervals)}\n' + "".join(
        f'intervals [{number}]:\n    xmin = {start}\n    xmax = {end}\n    text = "{word}"\n'
        for number, (word, start, end) in enumerate(intervals, 1)
    )
    head = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{times}tiers? <exists>\nsize = 1\nitem []:\n'
    return f"{head}    item [1]:\n{indent(tier, ' ' * 8)}"


def _interval_tiers(text: str, path: PathLike) -> Iterator[tuple[str, list[_Interval]]]:
    """Each tier's name and labelled intervals. There may be more than it says: some tools do not count blank ones."""
    if text.count('"') > 2 * MAX_INTERVALS:
        raise InputError(f"has more than the limit of {MAX_INTERVALS:,} intervals", path)
    matches = (match for match in _VALUE.finditer(text) if match.lastindex)
    ahead = next(matches, None)

    def take(kind: int) -> str:
        nonlocal ahead
        if ahead is None or ahead.lastindex != kind:
            line = text.count("\n", 0, ahead.start() if ahead else len(text)) + 1
            wanted = "text in quotes" if kind == _STRING else "a number"
            raise InputError(f"is cut short or is not a TextGrid: {wanted} should come here", path, line)
        value, ahead = ahead[kind], next(matches, None)
        return value.replace('""', '"') if kind == _STRING else value.replace(",", ".")

    def heading() -> tuple[str, str, int]:
        """Of the file or of a tier: its kind, its name and how many things it holds."""
        kind, name, _start, _end, size = map(take, (_STRING, _STRING, _NUMBER, _NUMBER, _NUMBER))
        if not re.fullmatch("[0-9]{1,9}", size):
            raise InputError(f"is not a TextGrid: {size!r} is no count", path)
        return kind, plain_name(name), int(size)

    *_, tiers_due = heading()
    while tiers_due > 0 or ahead:
        (kind, name, due), intervals = heading(), []
        while ahead.lastindex == _NUMBER if ahead else due > 0:
            start, end = take(_NUMBER), take(_NUMBER) if kind == "IntervalTier" else ""
            if (label := take(_STRING)).strip():
                intervals.append((label, start, end))
            due -= 1
        tiers_due -= 1
        if kind == "IntervalTier":
            yield name, intervals
