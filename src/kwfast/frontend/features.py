"""A recording's analysis, which is done once and cached, and the feature frames that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from kwfast.frontend.cepstra import cepstra, filterbank, warp_matrix, with_deltas
from kwfast.frontend.fingerprint import fingerprint
from kwfast.frontend.normalise import normalise
from kwfast.frontend.pitch import track_pitch
from kwfast.frontend.quality import Quality, measure_quality
from kwfast.frontend.spectrum import FRAME_RATE, power_spectrum
from kwfast.frontend.speech import covered, detect_speech
from kwfast.frontend.wiener import wiener_filter

_STEPS = 64  # to a unit of log energy; cepstra are kept as 16-bit multiples of this, far below their own noise
_USUAL_PITCH = 150.0  # Hz


class FrontEnd(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One way to turn audio into frames."""

    filters: Annotated[int, Meta(ge=2, le=128)] = 28
    scale: Literal["mel", "linear"] = "mel"
    low: Annotated[float, Meta(ge=0)] = 0.0
    high: Annotated[float, Meta(gt=0)] | None = None  # half the sample rate
    wiener: bool = False
    cepstra: Annotated[int, Meta(ge=1, le=128)] = 20
    pitch: bool = False
    deltas: Annotated[tuple[Annotated[int, Meta(ge=1, le=10)], ...], Meta(max_length=4)] = (2,)
    normalise: Literal["cms", "cmvn", "warp", "none"] = "cms"

    @property
    def spectrum(self) -> str:
        """Front ends that agree in this share their cached cepstra."""
        return f"{self.filters} {self.scale} {self.low} {self.high} {self.wiener}"

    def filterbank(self, rate: int, bins: int) -> np.ndarray:
        return filterbank(rate, bins, filters=self.filters, low=self.low, high=self.high or rate / 2, scale=self.scale)


@dataclass(frozen=True)
class Analysis:
    """All that is kept of a recording's audio, frame by frame."""

    rate: int
    speech: np.ndarray  # (T,) bool
    cepstra: dict[str, np.ndarray]  # (T, count) int16 for each `FrontEnd.spectrum`
    pitch: np.ndarray  # (2, T): Hz or 0, and periodicity; (2, 0) if nothing asked for it
    fingerprint: np.ndarray  # (T,)
    quality: Quality

    def frames(self, frontend: FrontEnd, speech: np.ndarray, warp: float = 1.0) -> np.ndarray:
        """(T, D) features, normalised over the frames in `speech`. A `warp` scales the formants and the pitch."""
        stored = self.cepstra[frontend.spectrum]
        static = stored.astype(np.float32) @ _unpacking(frontend, self.rate, stored.shape[1], warp)
        frames = normalise(with_deltas(static, spans=frontend.deltas), speech, frontend.normalise)
        return np.concatenate([frames, self._prosody(frontend, warp)], axis=1) if frontend.pitch else frames

    def _prosody(self, frontend: FrontEnd, warp: float) -> np.ndarray:
        """Log pitch, bridged where unvoiced, and periodicity. No channel moves pitch, so it is not normalised."""
        hertz, periodicity = self.pitch
        voiced = np.flatnonzero(hertz)
        contour = np.zeros(len(hertz))
        if len(voiced):
            contour = np.interp(np.arange(len(hertz)), voiced, np.log(hertz[voiced] * (warp / _USUAL_PITCH)))
        return with_deltas(np.stack([contour, periodicity], axis=1), spans=frontend.deltas)


@lru_cache(maxsize=64)
def _unpacking(frontend: FrontEnd, rate: int, stored: int, warp: float) -> np.ndarray:
    band = (frontend.low, frontend.high or rate / 2)
    matrix = warp_matrix(rate, frontend.filters, band, frontend.scale, warp)
    return np.ascontiguousarray(matrix[:stored, : frontend.cepstra]) / _STEPS


def span_mask(spans: np.ndarray, frames: int) -> np.ndarray:
    """The frames inside (n, 2) spans of seconds."""
    edges = np.rint(np.clip(spans * FRAME_RATE, 0, frames)).astype(np.int64)
    return covered(edges[:, 0], edges[:, 1], frames)


def analyse(
    samples: np.ndarray, rate: int, frontends: Iterable[FrontEnd], *, pitch: bool, kept: np.ndarray | None = None
) -> Analysis:
    """Analyse mono samples for these front ends. Only what lies in the `kept` spans of seconds counts as speech."""
    power = power_spectrum(samples, rate)
    heard = detect_speech(power)
    inside = np.ones(len(power), bool) if kept is None else span_mask(kept, len(power))
    speech = heard & inside
    fullest = {frontend.spectrum: frontend for frontend in sorted(frontends, key=lambda frontend: frontend.cepstra)}
    cleaned = wiener_filter(power, heard) if any(frontend.wiener for frontend in fullest.values()) else power
    packed = {}
    for name, frontend in fullest.items():
        energies = (cleaned if frontend.wiener else power) @ frontend.filterbank(rate, power.shape[1])
        packed[name] = np.rint(np.clip(cepstra(energies, frontend.cepstra) * _STEPS, -32767, 32767)).astype(np.int16)
    judged = slice(None) if kept is None else inside | ~heard  # the pauses anywhere tell of the noise
    return Analysis(
        rate,
        speech,
        packed,
        np.stack(track_pitch(samples, rate)) if pitch else np.zeros((2, 0), np.float32),
        fingerprint(power, speech, rate),
        measure_quality(power[judged], speech[judged], rate),
    )
