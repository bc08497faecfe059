"""One recording as a case report shows it: what identifies it, its quality, and what of it was used."""

import base64
import io
import json
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import soundfile

from kwfast.corpus.side import INPUTS
from kwfast.extractors.utterance import Utterance
from kwfast.frontend.features import span_mask
from kwfast.frontend.spectrum import FRAME_RATE, resample
from kwfast.frontend.speech import runs
from kwfast.segmentation.turns import MAIN, NOBODY

USED, PAUSE, SHARED = "Used", "Pause", "Also in a known recording"
OTHER_TALKER, NOT_SPEECH, NOT_CHOSEN = "Another talker", "Music, tones or noise", "Outside the chosen times"
REPEATED = "A copy of another recording, or no speech"

_HIGHEST_RATE = 16_000  # of the audio in a page
_OUTLINE_POINTS = 500


@dataclass(frozen=True, eq=False)
class CaseRecording:
    """Times are seconds into the recording."""

    name: str
    hashes: dict[str, str]
    options: str  # that chose and described the side
    start: float
    seconds: float
    quality: dict[str, float]
    uses: dict[str, np.ndarray]  # the (n, 2) times of each kind of stretch
    outline: np.ndarray  # of the waveform, from 0 to 1
    words: dict[str, tuple[float, float]]  # the longest token of each
    audio: str | None  # a WAV file, in base 64

    @classmethod
    def of(cls, talker: Utterance, used: Utterance | None, *, with_audio: bool) -> Self:
        """From a side with its talker chosen, and from that as it was scored: None if it was not."""
        side, analysis, words = talker.side, talker.analysis, (used or talker).words
        options = {name: value for name, value in (side.source() or {}).items() if name not in INPUTS and value}
        speech = np.count_nonzero(used.speech) / FRAME_RATE if used else 0.0
        samples, rate = talker.samples() if analysis else (np.zeros(1, np.float32), 0)
        peaks = np.array([abs(part).max(initial=0) for part in np.array_split(samples, _OUTLINE_POINTS)])
        tokens = sorted(zip(words.end - words.start, words.text, words.start, strict=True)) if words else []
        return cls(
            side.name if side.path is None else side.path.name,
            side.sha256(),
            json.dumps(options, ensure_ascii=False) if options else "",
            side.start,
            len(talker.speech) / FRAME_RATE,
            {"seconds": speech} | (asdict(analysis.quality) if analysis else {}),
            {
                name: np.stack(runs(mask), axis=1) / FRAME_RATE + side.start
                for name, mask in _uses(talker, used).items()
            },
            peaks / (peaks.max() or 1),
            {word: (side.start + start, side.start + start + length) for length, word, start in tokens},
            _wav(samples, rate) if with_audio and analysis else None,
        )


def _uses(talker: Utterance, used: Utterance | None) -> dict[str, np.ndarray]:
    """A mask for each kind of frame that there is. A frame has the first kind that fits it."""
    frames, spans = len(talker.speech), talker.side.kept_spans()
    labels, chosen = (
        (abs(talker.turns.labels), talker.turns.chosen or MAIN) if talker.turns else (np.ones(frames), MAIN)
    )
    kinds = {
        USED: used.speech if used else np.zeros(frames, bool),
        SHARED if used else REPEATED: talker.speech,
        NOT_CHOSEN: np.zeros(frames, bool) if spans is None else ~span_mask(spans, frames),
        NOT_SPEECH: labels == NOBODY,
        OTHER_TALKER: labels != chosen,
        PAUSE: np.ones(frames, bool),
    }
    firsts = np.argmax(list(kinds.values()), axis=0)
    return {name: firsts == number for number, name in enumerate(kinds) if number in firsts}


def _wav(samples: np.ndarray, rate: int) -> str:
    kept, file = min(rate, _HIGHEST_RATE), io.BytesIO()
    samples = resample(samples, rate, kept)
    soundfile.write(file, samples / max(abs(samples).max(), 1e-9) * 0.9, kept, "PCM_16", format="WAV")
    return base64.b64encode(file.getvalue()).decode()
