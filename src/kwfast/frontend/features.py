"""A recording's analysis, which is done once and cached, and the feature frames that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from kwfast._ext import cepstral
from kwfast._ext.pitch import log_contour
from kwfast._ext.spectral import band_energies
from kwfast.frontend.cepstra import Bank, cepstral_map, filterbank
from kwfast.frontend.fingerprint import fingerprint
from kwfast.frontend.normalise import Method, normalise, reference_frames
from kwfast.frontend.quality import Quality, measure_quality
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.frontend.speech import covered, mean_spectrum
from kwfast.frontend.wiener import wiener_filter

_STEP = 0.1  # log energies are kept as one byte each, in steps of 0.43 dB: a tenth of their own noise
_ENERGY_FLOOR = 1e-11  # of the recording's greatest energy, so that it follows the gain; 253 steps
_USUAL_PITCH = 150.0  # Hz


class FrontEnd(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One way to turn audio into frames."""

    filters: Annotated[int, Meta(ge=8, le=128)] = 28
    scale: Literal["mel", "linear"] = "mel"
    low: Annotated[float, Meta(ge=0)] = 0.0
    high: Annotated[float, Meta(gt=0)] | None = None  # half the sample rate
    wiener: bool = False
    floor: Annotated[float, Meta(gt=0, le=100)] | None = None  # dB below the speech; see `_floors`
    cepstra: Annotated[int, Meta(ge=1, le=128)] = 20
    bend: Annotated[float, Meta(ge=10, le=1e6)] | None = None  # Hz; see `cepstral_map`
    pitch: bool = False
    deltas: Annotated[tuple[Annotated[int, Meta(ge=1, le=10)], ...], Meta(max_length=4)] = (2,)
    normalise: Method = "cms"

    @property
    def spectrum(self) -> str:
        """Front ends that agree in this share their cached energies."""
        return f"{self.filters} {self.scale} {self.low}-{self.high} {self.wiener}" + (
            f" {self.floor}" if self.floor else ""
        )

    def bank(self, rate: int) -> Bank:
        return Bank(self.filters, self.scale, self.low, self.high or rate / 2)


@dataclass(frozen=True)
class Analysis:
    """All that is kept of a recording's audio, frame by frame."""

    rate: int
    speech: np.ndarray  # (T,) bool
    depths: dict[str, np.ndarray]  # for each `FrontEnd.spectrum`, (filters, T) steps of log energy below its peak
    peaks: dict[str, float]
    pitch: np.ndarray  # (2, T): Hz or 0, and periodicity; (2, 0) if nothing asked for it
    fingerprint: np.ndarray  # (T,)
    quality: Quality
    talkers: np.ndarray | None = None  # (T,) as in `Turns`, where they were looked for

    def frames(self, frontend: FrontEnd, speech: np.ndarray, warp: float = 1.0) -> np.ndarray:
        """(T, D) features, normalised over the frames in `speech`. A `warp` scales the formants and the pitch."""
        to_cepstra = cepstral_map(frontend.bank(self.rate), frontend.cepstra, frontend.bend, warp)
        matrix = np.empty((frontend.cepstra, frontend.filters + 1), np.float32)
        matrix[:, :-1] = -_STEP * to_cepstra.T
        matrix[:, -1] = self.peaks[frontend.spectrum] * to_cepstra.sum(axis=0)
        depths, method = self.depths[frontend.spectrum], frontend.normalise
        prosody = self._prosody(warp) if frontend.pitch else np.empty((0, depths.shape[1]), np.float32)
        reference = reference_frames(speech, depths.shape[1])
        frames = cepstral.unpack(
            depths, matrix, prosody, frontend.deltas, reference, centre=method.startswith("cm"), divide=method == "cmvn"
        )
        if method == "warp":
            columns = frontend.cepstra * (len(frontend.deltas) + 1)
            frames[:, :columns] = normalise(frames[:, :columns], speech, method)
        return frames

    def _prosody(self, warp: float) -> np.ndarray:
        """(2, T): log pitch, bridged where unvoiced, and periodicity. No channel moves these, so CMS skips them."""
        hertz, periodicity = self.pitch
        return np.array([log_contour(hertz, _USUAL_PITCH / warp), periodicity])


def _floors(energies: np.ndarray, speech: np.ndarray, decibels: float) -> np.ndarray:
    """What to add to each filter's (filters, T) energies, so that the log does not magnify what lies far below speech.

    There a codec's holes, lost packets and gates differ most. The level is midway between the filter's and the bank's.
    """
    levels = np.sqrt(mean_spectrum(energies.T, speech))
    return levels * np.sqrt(np.mean(levels**2)) * 10 ** (-decibels / 10)


def span_mask(spans: np.ndarray, frames: int) -> np.ndarray:
    """The frames inside (n, 2) spans of seconds."""
    edges = np.rint(np.clip(spans * FRAME_RATE, 0, frames)).astype(np.int64)
    return covered(edges[:, 0], edges[:, 1], frames)


def analyse(signal: Signal, frontends: Iterable[FrontEnd], *, pitch: bool, kept: np.ndarray | None = None) -> Analysis:
    """Analyse a signal for these front ends. Only what lies in the `kept` spans of seconds counts as speech."""
    rate, power, heard = signal.rate, signal.power(), signal.active()
    inside = np.ones(len(power), bool) if kept is None else span_mask(kept, len(power))
    speech = heard & inside
    depths, peaks = {}, {}
    for name, frontend in {frontend.spectrum: frontend for frontend in frontends}.items():
        source = wiener_filter(power, heard) if frontend.wiener else power
        weights = filterbank(frontend.bank(rate), rate, power.shape[1])
        energies = band_energies(source, weights)
        if frontend.floor:
            energies += _floors(energies, speech, frontend.floor)[:, None]
        peaks[name], depths[name] = cepstral.pack(energies, _STEP, _ENERGY_FLOOR)
    return Analysis(
        rate,
        speech,
        depths,
        peaks,
        signal.pitch() if pitch else np.zeros((2, 0), np.float32),
        fingerprint(power, speech, rate),
        measure_quality(signal, speech),
    )
