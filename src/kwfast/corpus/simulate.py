"""A small simulated corpus, for the demo and for tests. Error rates on it say nothing about real speech."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from kwfast.corpus.simulated_language import PRONUNCIATIONS, UNLISTED
from kwfast.corpus.simulated_speech import RATE, Voice, speak
from kwfast.errors import InputError
from kwfast.store.ownership import Ledger

_SESSION_DRIFT = 0.3  # how far a voice moves between days, relative to the spread between speakers
_MULTI_SIDES = 3


class _Row(NamedTuple):
    """A line of sides.tsv."""

    side: str
    audio: str
    speaker: str
    set: str
    gender: str
    channel_type: str
    language: str
    session: str


def write_simulated_corpus(
    folder: str | os.PathLike[str],
    *,
    seed: int = 0,
    background_speakers: int = 24,
    dev_speakers: int = 12,
    eval_speakers: int = 12,
    sides_per_speaker: int = 6,
    seconds: float = 10.0,
) -> None:
    """Write a corpus of simulated voices, the same for the same arguments.

    Every side is a session of its own, and a third of them are `mic`. Condition `short` enrols on one side and
    `multi` on up to three; trials are same-gender. A set without speakers gets no trial lists.
    """
    sizes = {"background": background_speakers, "dev": dev_speakers, "eval": eval_speakers}
    if min(seed, *sizes.values()) < 0 or sides_per_speaker < 2 or not 0 < seconds <= 3600:
        raise InputError(
            "a simulated corpus needs two or more sides a speaker, each of up to an hour, and no negative count or seed"
        )
    folder = Path(folder)
    ledger, rows, ctm = Ledger(folder, "a simulated corpus"), [], []
    for set_number, (set_name, speakers) in enumerate(sizes.items()):
        for number in range(speakers):
            rng = np.random.default_rng([seed, set_number, number])
            speaker, gender = f"{set_name}{number:02d}", "fm"[number % 2]
            voice = Voice.draw(rng, gender)
            for session in range(sides_per_speaker):
                side, channel_type = f"{speaker}-{session}", "mic" if (number + session) % 3 == 2 else "tel"
                row = _Row(side, f"audio/{side}.wav", speaker, set_name, gender, channel_type, "eng", side)
                samples, words = speak(rng, voice.varied(rng, _SESSION_DRIFT), channel_type, seconds)
                with ledger.writing(folder / row.audio, durable=False) as temporary:
                    soundfile.write(temporary, samples, RATE, format="WAV")
                rows.append(row)
                ctm += [(side, "1", f"{start:.2f}", f"{end - start:.2f}", word) for word, start, end in words]

    for set_name in ("dev", "eval"):
        if members := [row for row in rows if row.set == set_name]:
            for name, size in {"short": 1, "multi": min(_MULTI_SIDES, sides_per_speaker - 1)}.items():
                _write_protocol(ledger, folder / "conditions" / name, set_name, members, size)
    lexicon = [(word, *phones) for word, phones in PRONUNCIATIONS.items() if word not in UNLISTED]
    _write_lines(ledger, folder / "lexicon.txt", lexicon, " ")
    _write_lines(ledger, folder / "words.ctm", ctm, " ")
    _write_lines(ledger, folder / "sides.tsv", [_Row._fields, *rows])


def _write_protocol(ledger: Ledger, folder: Path, set_name: str, rows: list[_Row], enrolled_sides: int) -> None:
    """One model for each side, enrolled on it and the speaker's next ones, against all other sides of its gender."""
    enrolments, trials = [("model", "side")], [("model", "side", "label")]
    for row in rows:
        own = [other.side for other in rows if other.speaker == row.speaker]
        enrolled = (own + own)[own.index(row.side) :][:enrolled_sides]
        model = f"{folder.name}-{row.side}"
        enrolments += [(model, side) for side in enrolled]
        trials += [
            (model, test.side, "target" if test.speaker == row.speaker else "nontarget")
            for test in rows
            if test.gender == row.gender and test.side not in enrolled
        ]
    _write_lines(ledger, folder / f"{set_name}.enroll.tsv", enrolments)
    _write_lines(ledger, folder / f"{set_name}.trials.tsv", trials)


def _write_lines(ledger: Ledger, path: Path, lines: Iterable[Sequence[str]], separator: str = "\t") -> None:
    with ledger.writing(path, durable=False) as temporary:
        temporary.write_text("".join(separator.join(fields) + "\n" for fields in lines), encoding="utf-8", newline="\n")
