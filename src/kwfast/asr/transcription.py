"""Word times for recordings, or for the sides of a corpus that have none.

Each finished side of a corpus is kept in a file of its own until all are done, so a killed run loses only the sides
in hand.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kwfast.asr.recognition import Recogniser, Word, recognise
from kwfast.corpus.digests import joint_digest
from kwfast.corpus.reading import WORDS, read_corpus
from kwfast.corpus.side import Side
from kwfast.errors import InputError, KwfastError
from kwfast.formats.atomic import remove_unfinished, replacing
from kwfast.formats.audio import read_header
from kwfast.formats.ctm import ctm_lines
from kwfast.formats.permissions import make_private
from kwfast.formats.text import PathLike, read_text
from kwfast.store.ownership import LEDGER, Ledger, locked

FINISHED_SIDES = ".transcribing"


@dataclass
class Outcome:
    """What became of the sides that had audio and no word times, by id."""

    words: dict[str, int] = field(default_factory=dict)  # how many were heard, perhaps none
    unreadable: dict[str, str] = field(default_factory=dict)  # why


def transcribe_corpus(
    folder: PathLike,
    load_recogniser: Callable[[], Recogniser],
    *,
    settings: str = "",
    batch: int = 8,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Outcome:
    """Add the missing word times to words.ctm. A killed run's work is used if it had the same `settings`."""
    folder = Path(folder)
    sides = _without_words(folder)

    def refuse() -> None:
        raise KwfastError(f"{folder}: is being transcribed by another process") from None

    try:
        with locked(folder / f"{FINISHED_SIDES}.lock", refuse):
            outcome, parts, ledger = Outcome(), {}, Ledger(folder / FINISHED_SIDES, "a transcript")
            for side_id, side in sides.items():
                try:
                    digest = joint_digest(side_id, side.recording_digest(), settings)
                    parts[side_id] = ledger.folder / digest
                except InputError as error:
                    outcome.unreadable[side_id] = str(error)

            if waiting := {side_id: sides[side_id] for side_id, part in parts.items() if not ledger.owns(part)}:
                recogniser, done = load_recogniser(), len(parts) - len(waiting)
                progress(done, len(sides))
                for side_id, words in recognise(_audio(waiting, outcome), recogniser, batch=batch):
                    with ledger.writing(parts[side_id]) as temporary:
                        make_private(temporary)
                        temporary.write_text(_lines(side_id, sides[side_id], words), encoding="utf-8", newline="\n")
                    done += 1
                    progress(done + len(outcome.unreadable), len(sides))

            lacking = _without_words(folder)  # read again: the corpus may have changed during a long run
            kept = [side_id for side_id in parts if side_id in lacking and side_id not in outcome.unreadable]
            texts = [parts[side_id].read_text(encoding="utf-8") for side_id in kept]
            outcome.words = {side_id: text.count("\n") for side_id, text in zip(kept, texts, strict=True)}
            if any(texts):
                _append(folder / WORDS, texts)
            _remove_parts(ledger)
            return outcome
    except OSError as error:
        raise KwfastError(f"{folder}: cannot be transcribed: {error}") from error


def transcribe_recording(
    recording: Path, ctm: Path, load_recogniser: Callable[[], Recogniser], *, channel: str | None = None, batch: int = 8
) -> int:
    """Write a CTM for one channel of a recording, or for each of its channels. Returns the number of words."""
    sides = [Side(recording, channel=channel)]
    if channel is None and sides[0].has_other_channels():
        sides = [Side(recording, channel=number + 1) for number in range(read_header(recording).channels)]
    sides[0].duration()  # a bad file is refused before the recogniser is loaded
    audio = ((str(number), *side.read_audio()) for number, side in enumerate(sides))
    with replacing(ctm, private=True) as temporary:
        heard = dict(recognise(audio, load_recogniser(), batch=batch))
        text = "".join(_lines(recording.stem, side, heard[str(number)]) for number, side in enumerate(sides))
        temporary.write_text(text, encoding="utf-8", newline="\n")
        temporary.chmod(recording.stat().st_mode & 0o666 | 0o600)  # the words are as private as the recording
    return text.count("\n")


def _remove_parts(ledger: Ledger) -> None:
    remove_unfinished(ledger.folder)
    for path in ledger.folder.glob("*"):
        ledger.remove(path)
    (ledger.folder / LEDGER).unlink(missing_ok=True)
    with suppress(OSError):  # it holds someone else's files too
        ledger.folder.rmdir()


def _without_words(folder: Path) -> dict[str, Side]:
    entries = read_corpus(folder).select()
    return {entry.id: entry.side for entry in entries if entry.side.has_audio and not entry.side.has_words}


def _audio(sides: Mapping[str, Side], outcome: Outcome) -> Iterator[tuple[str, np.ndarray, int]]:
    for side_id, side in sides.items():
        try:
            yield side_id, *side.read_audio()
        except InputError as error:
            outcome.unreadable[side_id] = str(error)


def _lines(name: str, side: Side, words: list[Word]) -> str:
    """A channel goes by its letter: a side's id may also be its file's stem, and then a number would be ambiguous."""
    return ctm_lines(name, words, "1" if side.channel is None else chr(ord("A") + side.channel))


def _append(path: Path, texts: list[str]) -> None:
    path = path.resolve()
    earlier = read_text(path) if path.exists() else ""
    with replacing(path) as temporary:
        if path.exists():
            shutil.copymode(path, temporary)
        with temporary.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines([earlier, "\n" if earlier[-1:] not in ("", "\n") else "", *texts])
