"""Words as kwfast matches them: one spelling each, in order, inside the side."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.audio import OVERRUN_SECONDS
from kwfast.formats.transcript import Transcript

ALIASES = {
    **dict.fromkeys(["uhuh", "uhhuh", "uh huh"], "uh-huh"),
    **dict.fromkeys(["umhum", "um-hum", "um hum", "mmhmm", "mm hmm", "mm-hm", "mmhm", "mhm"], "mm-hmm"),
    "umm": "um",
    "uhm": "um",
    "uhh": "uh",
    "ok": "okay",
    "o.k": "okay",
}
SILENCES = frozenset(["sil", "sp", "<sil>", "[sil]", "[silence]", "<eps>", "<s>", "</s>", "!null", "!enter", "!exit"])
SILENCES |= {"sent-start", "sent-end", "!sent_start", "!sent_end", "<p:>"}
NOT_A_WORD = "<unk>"  # stands for every noise, fragment and unknown word

_FEW_WORDS, _SMALL_SHARE = 10, 0.1  # more impossible words than both are no recogniser's slip
_SHORTEST_WORD = 0.005  # seconds; if none is longer, the times are in another unit
_MAX_GAP_IN_ALIAS = 0.2  # seconds between the halves of "uh huh"
_SAME_MARKS = str.maketrans("\u2018\u2019\u02bc`\u2010\u2011_", "''''-- ")
_NOISE = re.compile(r"<.*>|\[.*\]|\{.*\}|\+\+.*\+\+|%\w+|spn|\(?(-\w+|[\w']+-)\)?")
_WRITTEN_WORD = re.compile(r"\[[^][]*\]|<[^<>]*>|[^\s,;!?/\u2013\u2014\u2026\u3001\u3002\uff01\uff0c\uff1f]+")
_LONGEST_WORD, _PIECE = 40, 4  # letters
_FIRST_HALVES = frozenset(alias.split()[0] for alias in ALIASES if " " in alias)


@lru_cache(maxsize=2**18)
def normalise_word(text: str) -> str:
    """One spelling for a word or phrase, whatever its case, Unicode form and surrounding punctuation.

    Silence and bare punctuation give "". Noises (`[laughter]`) and fragments (`wor-`) give `NOT_A_WORD`.
    """
    if text.isascii() and text.isalpha() and (word := text.lower()) != "spn":  # a fast path for nearly every word
        return "" if word in SILENCES else ALIASES.get(word, word)
    word = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).replace("i\u0307", "i")
    word = "".join(letter for letter in word if unicodedata.category(letter) not in ("Cf", "Cs")).strip()
    if word in SILENCES:
        return ""
    word = re.sub(r"(?<=\S)\(\d+\)$", "", word).translate(_SAME_MARKS)  # a dictionary's second pronunciation
    if _NOISE.fullmatch(word):
        return NOT_A_WORD
    marks = "".join(letter for letter in set(word) if unicodedata.category(letter).startswith("P"))
    word = " ".join(filter(None, (part.strip(marks) for part in word.split())))
    return "" if word in SILENCES else ALIASES.get(word, word)


def split_text(text: str) -> list[str]:
    """The normalised words of running text. A script that has no spaces is cut into pieces of a few letters."""
    words: list[str] = []
    for written in _WRITTEN_WORD.findall(re.sub(r"-{2,}|\.{2,}", " ", text)):
        word = normalise_word(written)
        if words and (joined := ALIASES.get(f"{words[-1]} {word}")):
            words[-1] = joined
        elif len(word) > _LONGEST_WORD:
            words += [word[first : first + _PIECE] for first in range(0, len(word), _PIECE)]
        elif any(map(str.isalnum, word)):
            words.append(word)
    return words


@dataclass(frozen=True, eq=False)
class Words:
    """A side's words, normalised and sorted."""

    text: tuple[str, ...]
    start: np.ndarray  # (n,) seconds from the side's start
    end: np.ndarray
    follows: np.ndarray  # (n,) False at 0, and after a skipped word or another talker's: no phrase spans that gap
    skipped: int = 0  # words without times or length or with impossible ones, noises and fragments

    @classmethod
    def untimed(cls, text: Sequence[str]) -> "Words":
        return cls(tuple(text), np.zeros(len(text)), np.zeros(len(text)), np.arange(len(text)) > 0)

    def __len__(self) -> int:
        return len(self.text)

    def as_transcript(self) -> Transcript:
        """The same words, with a word that will be skipped in each gap."""
        gaps = np.flatnonzero(~np.asarray(self.follows, bool)[1:]) + 1
        start, end = (np.insert(np.asarray(times, float), gaps, np.nan) for times in (self.start, self.end))
        return Transcript(np.insert(np.array(self.text, object), gaps, NOT_A_WORD), start, end, from_side_start=True)


def select_words(
    transcript: Transcript, wanted: np.ndarray, duration: float, *, offset: float, excerpt: bool, name: str
) -> Words:
    """The `wanted` words of a side that starts `offset` seconds into the transcript.

    If the side is an `excerpt` that ends before the recording does, later words are not its own. Otherwise they are
    impossible. The words of several talkers are an error.
    """
    text = np.fromiter(map(normalise_word, transcript.text.tolist()), object, len(wanted))
    spoken, last = text != "", 1e9 if excerpt else offset + duration
    start, end = _possible_times(transcript, spoken, last, name)
    timed = ~(np.isnan(start) | np.isnan(end))
    if not (end - start > _SHORTEST_WORD).any() and (spoken & (text != NOT_A_WORD)).sum() > 1:
        raise InputError("has no usable times: no word has a start and a later end, in seconds", transcript.path)

    # A word without times stays behind the one that it follows in the file.
    anchor = np.maximum.accumulate(np.where(timed, np.arange(len(timed)), 0))
    middle = np.where(timed, (start + end) / 2, 0)[anchor] - offset
    inside = spoken & (middle >= (0 if offset else -np.inf)) & (middle < (duration if excerpt else np.inf))
    if len(names := transcript.talkers(inside & wanted & timed)) > 1:
        raise InputError(f"has several speakers ({', '.join(names[:12])}): choose one as the talker", transcript.path)
    order = np.flatnonzero(inside)
    order = order[np.argsort(np.where(timed, start, -np.inf)[anchor[order]], kind="stable")]
    start, end = (np.clip(times[order] - offset, 0, duration).round(6) for times in (start, end))
    text, wanted = text[order], wanted[order]
    usable = (end > start) & (text != NOT_A_WORD)
    kept = np.flatnonzero(wanted & usable)
    follows = np.diff(kept, prepend=-2) == 1
    return _join_aliases(text[kept].tolist(), start[kept], end[kept], follows, int((wanted & ~usable).sum()))


def _possible_times(
    transcript: Transcript, spoken: np.ndarray, last: float, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends, with NaN for those that cannot be in a recording of `last` seconds. Many are an error."""
    start, end = transcript.start, transcript.end
    faults = {
        "starts before the recording": start < -OVERRUN_SECONDS,
        "ends before it starts": end < start,
        f"lies past the end of {name}, at {last:.2f} s": end > last + OVERRUN_SECONDS,
    }
    if not (impossible := np.any([*faults.values()], axis=0)).any():
        return start, end
    count, total = (impossible & spoken).sum(), spoken.sum()
    if count > min(total / 2, max(_FEW_WORDS, _SMALL_SHARE * total)):
        at = (impossible & spoken).argmax()
        fault = next(fault for fault, faulty in faults.items() if faulty[at])
        message = (
            f"the word {transcript.text[at]!r}, from {start[at]:g} to {end[at]:g} s, {fault}. {count:,} of {total:,} "
            "words are impossible: is this another recording's transcript, or are its times not in seconds?"
        )
        raise InputError(message, transcript.path, None if transcript.lines is None else int(transcript.lines[at]))
    return np.where(impossible, np.nan, start), np.where(impossible, np.nan, end)


def _join_aliases(text: list[str], start: np.ndarray, end: np.ndarray, follows: np.ndarray, skipped: int) -> Words:
    """Make one word of "uh" and "huh"."""
    if _FIRST_HALVES.isdisjoint(text):
        return Words(tuple(text), start, end, follows, skipped)
    kept = np.ones(len(text), bool)
    for first in np.flatnonzero(follows[1:] & (start[1:] - end[:-1] <= _MAX_GAP_IN_ALIAS)).tolist():
        if text[first] in _FIRST_HALVES and (joined := ALIASES.get(f"{text[first]} {text[first + 1]}")):
            text[first], end[first], kept[first + 1] = joined, end[first + 1], False
    return Words(tuple(np.array(text, object)[kept]), start[kept], end[kept], follows[kept], skipped)
