"""Filling a corpus's words.ctm for the sides that have no word times.

Each finished side is kept in a file of its own until all are done, so a killed run loses only the sides in hand.
"""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kwfast.asr.recognition import Recogniser, Word, recognise
from kwfast.corpus.corpus import Entry
from kwfast.corpus.digests import joint_digest
from kwfast.corpus.reading import WORDS, read_corpus
from kwfast.errors import InputError, KwfastError
from kwfast.formats.atomic import remove_unfinished, replacing
from kwfast.formats.ctm import ctm_lines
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
    entries = _without_words(folder)

    def refuse() -> None:
        raise KwfastError(f"{folder}: is being transcribed by another process") from None

    try:
        with locked(folder / f"{FINISHED_SIDES}.lock", refuse):
            outcome, parts, ledger = Outcome(), {}, Ledger(folder / FINISHED_SIDES, "a transcript")
            for side_id, entry in entries.items():
                try:
                    digest = joint_digest(side_id, entry.side.recording_digest(), settings)
                    parts[side_id] = ledger.folder / digest
                except InputError as error:
                    outcome.unreadable[side_id] = str(error)

            if waiting := [entries[side_id] for side_id, part in parts.items() if not ledger.owns(part)]:
                recogniser, done = load_recogniser(), len(parts) - len(waiting)
                progress(done, len(entries))
                for side_id, words in recognise(_audio(waiting, outcome), recogniser, batch=batch):
                    with ledger.writing(parts[side_id]) as temporary:
                        temporary.chmod(0o600)
                        temporary.write_text(_lines(entries[side_id], words), encoding="utf-8")
                    done += 1
                    progress(done + len(outcome.unreadable), len(entries))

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


def _remove_parts(ledger: Ledger) -> None:
    remove_unfinished(ledger.folder)
    for path in ledger.folder.glob("*"):
        ledger.remove(path)
    (ledger.folder / LEDGER).unlink(missing_ok=True)
    with suppress(OSError):  # it holds someone else's files too
        ledger.folder.rmdir()


def _without_words(folder: Path) -> dict[str, Entry]:
    entries = read_corpus(folder).select()
    return {entry.id: entry for entry in entries if entry.side.has_audio and not entry.side.has_words}


def _audio(entries: list[Entry], outcome: Outcome) -> Iterator[tuple[str, np.ndarray, int]]:
    for entry in entries:
        try:
            yield entry.id, *entry.side.read_audio()
        except InputError as error:
            outcome.unreadable[entry.id] = str(error)


def _lines(entry: Entry, words: list[Word]) -> str:
    """A channel goes by its letter: a side's id may also be its file's stem, and then a number would be ambiguous."""
    lines, channel = ctm_lines(entry.id, words), entry.side.channel
    return lines if channel is None else re.sub(r"(?m)^(\S+) 1 ", rf"\1 {chr(ord('A') + channel)} ", lines)


def _append(path: Path, texts: list[str]) -> None:
    path = path.resolve()
    earlier = read_text(path) if path.exists() else ""
    with replacing(path) as temporary:
        if path.exists():
            shutil.copymode(path, temporary)
        with temporary.open("w", encoding="utf-8") as file:
            file.writelines([earlier, "\n" if earlier[-1:] not in ("", "\n") else "", *texts])
