"""A live call, compared with a speaker as its audio arrives."""

import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kwfast.api.result import Result
from kwfast.api.stream_pieces import Piece, PieceDecoder
from kwfast.api.stream_voices import Block, Voice
from kwfast.corpus.side import ARGUMENTS, Side
from kwfast.errors import InputError
from kwfast.extractors.statistics import QUALITY, Statistics
from kwfast.extractors.utterance import Utterance
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.scoring.enrolment import trained
from kwfast.scoring.trials import Trials
from kwfast.segmentation.turns import Talker

if TYPE_CHECKING:
    from kwfast.api.model import Model, Speaker

# Seconds. The buffer is reduced when it is full, but for its end: whether a sound is speech, and whether the enrolment
# has it too, shows only with a margin on each side.
_FIRST_BUFFER, _BUFFER, _MARGIN = 64, 26, 3


class Stream:
    """Made by `Model.stream`. One thread may feed it while others ask for its result."""

    def __init__(
        self, model: "Model", speaker: "Speaker", rate: int, encoding: str | None, information: Mapping[str, Any]
    ) -> None:
        if unknown := sorted(set(information) & set(ARGUMENTS)):
            raise InputError(f"a stream takes no {unknown[0]!r}: it is the audio of one channel, and nothing else")
        self._model, self._speaker, self._rate, self._information = model, speaker, rate, information
        model.utterances([self._side([])])  # refuses a bad rate or bad information now, and not a minute into the call
        self._rate, self._decoder = int(rate), PieceDecoder(rate, encoding)
        self._buffer, self._filled = np.empty(_FIRST_BUFFER * self._rate, np.float32), 0
        self._start = 0  # of the buffer, in seconds into the call
        self._voices: list[Voice] = []
        self._latest: tuple[float, Result] | None = None
        self._lock = threading.RLock()

    @property
    def seconds(self) -> float:
        """How much audio it has been fed."""
        with self._lock:
            return self._start + self._filled / self._rate

    def feed(self, piece: Piece) -> None:
        """Add the call's next audio.

        Parameters
        ----------
        piece : array or bytes
            Samples, or bytes in the stream's `encoding`, of any length.
        """
        with self._lock:
            samples = self._decoder.samples(piece)
            while len(samples):
                if self._filled == len(self._buffer):
                    self._reduce()
                taken = samples[: len(self._buffer) - self._filled]
                self._buffer[self._filled : self._filled + len(taken)] = taken
                self._filled, samples = self._filled + len(taken), samples[len(taken) :]

    def result(self) -> Result:
        """Compare the speaker with all the audio so far.

        Each look is another chance for a stranger to pass a threshold, so decide once, or raise the threshold.

        Returns
        -------
        Result
            Before any speech it is not `usable`.
        """
        with self._lock:
            seconds, audio, start, voices = self.seconds, self._buffer[: self._filled], self._start, self._voices
        if (latest := self._latest) is None or latest[0] != seconds:
            result = self._pooled_result(self._block(audio, start, voices, None)) if start else None
            latest = self._latest = seconds, result or self._model.verify(self._speaker, self._side([audio]))
        return latest[1]

    def _side(self, parts: Sequence[np.ndarray]) -> Side:
        audio = np.concatenate(parts) if any(map(len, parts)) else np.zeros(1, np.float32)
        return Side(audio, rate=self._rate, **self._information)

    def _block(self, audio: np.ndarray, start: int, voices: list[Voice], end: int | None) -> Block:
        (whole,) = self._model.utterances([self._side([*(clip.samples for v in voices for clip in v.clips), audio])])
        new = slice(_MARGIN * FRAME_RATE if start else 0, end and end * FRAME_RATE)
        return Block(self._model, self._speaker.enrolments, whole, voices, start, new)

    def _reduce(self) -> None:
        seconds = len(self._buffer) // self._rate
        voices = self._block(self._buffer, self._start, self._voices, seconds - _MARGIN).voices()
        kept = self._buffer[-2 * _MARGIN * self._rate :]
        self._buffer = np.resize(kept, _BUFFER * self._rate)  # a new array, since a look may still be reading the old
        self._filled, self._start, self._voices = len(kept), self._start + seconds - 2 * _MARGIN, voices

    def _pooled_result(self, block: Block) -> Result | None:
        """None if nobody has spoken."""
        heard = block.talkers()
        held, trials, talkers = sum(voice.held for voice, _ in heard), [], []
        for number, (voice, utterance) in enumerate(heard, 1):
            measures = {"talkers": len(heard), "talker": number, "share": voice.held / held}
            voice.tables[QUALITY] |= {name: np.array([value], np.float32) for name, value in measures.items()}
            trials.append(self._trial(voice, utterance, len(heard)))
            talkers.append(_talker(number, voice.turns))
        return self._model.result(trials, block.whole, talkers) if heard else None

    def _trial(self, voice: Voice, utterance: Utterance, tries: int) -> Trials:
        model, enrolled, first = self._model, self._speaker.enrolments, np.zeros(1, np.intp)
        if copies := sorted(voice.copies):
            enrolled = trained(model, enrolled, copies)
        test = Statistics(model.extractors, voice.tables, [utterance.side.information], [""], lambda _: utterance)
        return Trials(first, enrolled, test, [np.array(copies, str)], first, first, voice.shared_seconds, tries)


def _talker(number: int, turns: np.ndarray) -> Talker:
    """A turn that ran from one block into the next is whole again."""
    edges, counts = np.unique(turns.round(2), return_counts=True)
    starts, ends = edges[counts == 1].reshape(-1, 2).T
    seconds = round(float(np.sum(ends - starts)), 2)
    return Talker(str(number), seconds, list(zip(starts.tolist(), ends.tolist(), strict=True)))
