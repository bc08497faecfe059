"""From a whole call to a label for each frame. Its small models are fitted by tools/make_segmenter.py."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from kwfast.corpus.side import Side
from kwfast.encoder.encoder import load_encoder
from kwfast.encoder.identity import EncoderIdentity
from kwfast.formats.text import PathLike
from kwfast.frontend.features import span_mask
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import frame_starts
from kwfast.frontend.speech import covered, runs
from kwfast.segmentation.clustering import FEWEST_BLOCKS, Clustering
from kwfast.segmentation.neural_clustering import NeuralClustering
from kwfast.segmentation.sound import BLOCK, STEP, Sound
from kwfast.segmentation.speech import SpeechDetector
from kwfast.segmentation.turns import NOBODY, Turns, ranked, silenced_outside
from kwfast.segmentation.voices import VoiceSpace
from kwfast.store import schema
from kwfast.store.records import read_record

FILE, KIND = Path(__file__).with_name("segmenter.h5"), "segmenter"
_LONGEST_PAUSE, _UNVOICED_EDGE = 50, 5  # steps without voicing, within a turn and at its ends


@schema.stored(schema.SEGMENTER)
class Segmenter:
    detector: SpeechDetector
    voices: VoiceSpace
    credit: str
    encoder: EncoderIdentity | None = None
    part: PathLike | None = None  # the encoder's file or hub name

    def turns(self, signal: Signal, side: Side) -> Turns:
        """Who speaks when in a side's audio. Nobody speaks outside its own segments."""
        return Turns.of(self._labels(signal, side), side)

    def _labels(self, signal: Signal, side: Side) -> np.ndarray:
        frames, kept = len(frame_starts(len(signal.samples), signal.rate)), side.kept_spans()
        inside = np.ones(frames, bool) if kept is None else span_mask(kept, frames)
        sound = Sound.of(signal if kept is None else silenced_outside(inside, signal))
        if len(sound) < BLOCK:
            return inside.astype(np.int8)
        is_speech = self.detector(sound) & inside.take(np.arange(len(sound)) * STEP, mode="clip")
        if is_speech.any() and not is_speech.all():  # the other sounds have set the threshold of activity
            sound = Sound.of(silenced_outside(np.repeat(is_speech, STEP), signal))
        labels, steps = np.ones(len(sound), np.int8), np.flatnonzero(is_speech & sound.voiced)
        is_open = (side.talker is None or side.found_talker is not None) and len(steps) >= 2 * FEWEST_BLOCKS * BLOCK
        if is_open and (blocks := self._clustering(signal, sound, steps).labels()).any():
            nearest = np.searchsorted((steps[1:] + steps[:-1]) / 2, np.arange(len(sound)))
            labels[:] = self.voices.refined(sound, steps, blocks)[nearest] + 1
        labels[_long_pauses(sound.voiced)] *= -1
        labels[~is_speech] = NOBODY
        return ranked(labels.take(np.arange(frames) // STEP, mode="clip") * inside)

    def _clustering(self, signal: Signal, sound: Sound, steps: np.ndarray) -> Clustering:
        vectors = self.voices.vectors(sound, steps)
        floors = sound.floors(steps[BLOCK // 2 : len(vectors) * BLOCK : BLOCK])
        if self.encoder is None:
            return Clustering(vectors, floors)
        frames = (steps[: len(vectors) * BLOCK, None] * STEP + np.arange(STEP)).reshape(len(vectors), -1)
        encoder = load_encoder(self.part, expected=self.encoder)
        return NeuralClustering(vectors, floors, frames, partial(encoder.embed_windows, signal.samples, signal.rate))


def _long_pauses(voiced: np.ndarray) -> np.ndarray:
    starts, ends = runs(~voiced)
    long = (ends - starts > _LONGEST_PAUSE) & voiced.any()
    return covered(starts[long] + _UNVOICED_EDGE, ends[long] - _UNVOICED_EDGE, len(voiced))


@cache
def shipped_segmenter() -> Segmenter:
    return read_record(FILE, KIND, Segmenter)
