"""Embeddings from a pretrained neural speaker encoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from kwfast.encoder.encoder import Encoder, load_encoder
from kwfast.encoder.identity import EncoderIdentity
from kwfast.encoder.windows import FEWEST_FRAMES, cut_windows, speech_and_edges
from kwfast.errors import InputError
from kwfast.extractors.background import Background
from kwfast.extractors.base import Extractor, Units
from kwfast.extractors.utterance import Utterance
from kwfast.formats.text import PathLike
from kwfast.frontend.spectrum import frame_starts, resample
from kwfast.store.schema import stored
from kwfast.store.shards import Rows

_SHORT_FRAMES, _SHORT_STEP = 100, 50  # of the windows that share a score out
_MANY_FRAMES = 30_000  # past this they are longer and do not overlap, which costs no more than the embedding did


@stored("identity full_band")
class Embedding(Extractor):
    """A model stores which encoder it was made with. The encoder itself is loaded when audio is first encoded."""

    identity: EncoderIdentity
    full_band: bool  # whether to use what lies above the model's rate; only if calibration saw such audio
    part: PathLike | None = None  # a file or a hub name

    kind = "encoder"
    needs_frontends, takes_part = False, True
    smoothing = 31  # its shares are of whole windows already

    @classmethod
    def fit(cls, name: str, units: Units, background: Background) -> Self:
        if not all(side.has_audio for side in background.sides.values()):
            raise InputError(f"the units {name!r} encode audio, and this corpus has sides with features alone")
        part = _checked_part(background.parts.get(name))
        return cls(load_encoder(part).identity, False, part)

    def with_part(self, part: PathLike) -> Self:
        return replace(self, part=_checked_part(part))

    @cached_property
    def encoder(self) -> Encoder:
        return load_encoder(self.part, expected=self.identity)

    @property
    def part_digest(self) -> str:
        return self.encoder.digest

    def extract(self, utterance: Utterance) -> Rows:
        """A warped copy is a made-up speaker for the supervector systems, and has no embedding."""
        vector = np.zeros(len(self.identity.check), np.float32)
        if utterance.warp == 1 and utterance.speech.any():
            vector = self.encoder.embed(*self._input(utterance))
        return {"vector": vector, "present": np.array(vector.any())}

    def pooled(self, rows: Rows, seconds: np.ndarray, sample: Utterance) -> Rows:
        row = super().pooled(rows, seconds, sample)
        return row | {"vector": row["vector"] / (np.linalg.norm(row["vector"]) or 1)}

    def frame_scores(self, utterance: Utterance, rows: Rows, tau: float, terms: Sequence[np.ndarray]) -> np.ndarray:
        """The embedding is nearly the mean of those of short windows, so each window's frames share in its score."""
        windows, embeddings = utterance.once((self.kind, self.identity.digest), partial(self._short_windows, utterance))
        (vector,), frames = rows["vector"], len(utterance.speech)
        normal = np.divide(terms[0], vector, out=np.zeros(len(vector)), where=vector != 0)
        scores = embeddings @ normal / np.linalg.norm(embeddings.mean(axis=0))
        totals, counts = (
            np.bincount(windows.ravel(), each, frames)[:frames] for each in (scores.repeat(windows.shape[1]), None)
        )
        return np.where(utterance.speech, totals / np.maximum(counts, 1), 0) / np.count_nonzero(utterance.speech)

    def _short_windows(self, utterance: Utterance) -> tuple[np.ndarray, np.ndarray]:
        """Their (n, length) frame numbers, and their embeddings."""
        samples, rate, mask = self._input(utterance)
        frames = np.flatnonzero(mask)
        length, step = (_SHORT_FRAMES, _SHORT_STEP) if len(frames) < _MANY_FRAMES else (FEWEST_FRAMES, FEWEST_FRAMES)
        windows = cut_windows(frames, length, step)
        embeddings = self.encoder.embed_windows(samples, rate, (np.resize(each, FEWEST_FRAMES) for each in windows))
        return np.array(windows), embeddings

    def _input(self, utterance: Utterance) -> tuple[np.ndarray, int, np.ndarray]:
        """The samples, their rate, and the mask of the frames to encode."""
        samples, rate = utterance.samples()
        if not self.full_band and (analysis := utterance.analysis):
            samples, rate = resample(samples, rate, analysis.rate), analysis.rate
        # The mask was made at the model's rate, at which rounding can give one frame more or fewer.
        mask = np.zeros(len(frame_starts(len(samples), rate)), bool)
        chosen = speech_and_edges(utterance.speech, utterance.mask)[: len(mask)]
        mask[: len(chosen)] = chosen
        return samples, rate, mask


def _checked_part(part: Any) -> PathLike | None:
    if callable(part):
        raise InputError('an encoder is an ONNX file or a hub name; a function needs units of the kind "external"')
    return part
