"""The families of damage, and seeded chains of them."""

from collections.abc import Sequence

import numpy as np

from kwfast.augmentation import (
    codecs,
    distortions,
    dynamics,
    enhancement,
    filters,
    modulations,
    noises,
    packets,
    rooms,
    vocoders,
)
from kwfast.augmentation.signals import Effect, rms
from kwfast.errors import InputError, suggestion

# In the order in which sound meets them: the place, the microphone, the device, and then the network.
FAMILIES: dict[str, tuple[Effect, ...]] = {
    "reverberation": (rooms.reverberation,),
    "babble": (noises.babble,),
    "music": (noises.music,),
    "noise": (noises.steady_noise, noises.steady_noise, noises.changing_noise, noises.clatter),
    "tones": (noises.hum, noises.hum, noises.whistles),
    "echo": (rooms.echo, rooms.echo, rooms.reflection),
    "equaliser": (filters.equaliser, filters.equaliser, filters.notch),
    "distortion": (distortions.clipping, distortions.saturation, distortions.crossover, distortions.quantisation),
    "enhancement": (enhancement.noise_suppression, enhancement.suppressed_noise),
    "dynamics": (dynamics.compression, dynamics.compression, dynamics.gate, dynamics.fading),
    "band": (filters.band_limit,),
    "resampling": (filters.resampling,),
    "modulation": (modulations.frequency_shift, modulations.flutter, modulations.tremolo),
    "vocoder": (vocoders.multi_pulse, vocoders.multi_pulse, vocoders.modulated_noise, vocoders.phase_noise),
    "telephone_codec": (codecs.gsm, codecs.gsm, codecs.waveform_codec),
    "media_codec": (codecs.mp3, codecs.mp3, codecs.vorbis),
    "packet_loss": (packets.dropouts, packets.concealment),
}


def damage(samples: np.ndarray, rate: int, chain: Sequence[str], seed: int | Sequence[int]) -> np.ndarray:
    """Mono samples after one effect of each family in `chain`, as float32.

    The seed alone decides the effects and their settings, so two recordings with one seed have passed through the same
    channel. The length, the timing and the RMS level are kept, so word times and segments still fit.
    """
    for name in chain:
        if name not in FAMILIES:
            raise InputError(f"there is no family of damage {name!r}{suggestion(name, FAMILIES)}")
    result = np.array(samples, np.float32)
    if not chain or not result.any():
        return result
    rng, level = np.random.default_rng(seed), rms(result)
    result /= level
    for name, effects in FAMILIES.items():
        if name in chain:
            result = effects[rng.integers(len(effects))](result, rate, rng).astype(np.float32, copy=False)
    return result * (level / rms(result))
