"""Fits the models that find speech and talkers:  python tools/make_segmenter.py SHARED

They see only the background sets of the corpora in the folder SHARED, damaged copies of those, and simulated sounds.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from simulated_sounds import sound

from kwfast.augmentation.families import FAMILIES, damage
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.simulated_speech import Voice, speak
from kwfast.frontend.signal import Signal
from kwfast.frontend.spectrum import resample
from kwfast.segmentation.segmenter import FILE, KIND, Segmenter
from kwfast.segmentation.sound import RATE, Sound
from kwfast.segmentation.speech import SpeechDetector
from kwfast.segmentation.voices import VoiceSpace
from kwfast.store.records import write_record

CORPORA = {"libri-sides": 5, "an4-phrases": 1, "ocean-phrases": 1}  # recordings of each speaker
SECONDS, OTHER_SOUNDS = 20, 800
CREDIT = (
    "Fitted on LibriSpeech (© 2014 Vassil Panayotov, CC BY 4.0), AN4 (© 1991-2005 Carnegie Mellon University), "
    "speechocean762 (Zhang and others, 2021, CC BY 4.0) and simulated sounds."
)


def recordings(folder, count):
    """Each holds one background speaker. Phrases are joined until they are as long as a side."""
    sides = defaultdict(list)
    for entry in read_corpus(folder).select("background"):
        sides[entry.speaker].append(entry.side)
    for own in map(iter, sides.values()):
        for _ in range(count):
            samples = np.zeros(0, np.float32)
            while len(samples) < SECONDS * RATE and (side := next(own, None)):
                samples = np.append(samples, resample(*side.read_audio(), RATE))
            if len(samples):
                yield samples[: SECONDS * RATE]


def damaged(samples, rng, without=()):
    chain = rng.choice([name for name in FAMILIES if name not in without], rng.integers(1, 3), replace=False)
    return damage(samples, RATE, list(chain), int(rng.integers(2**31)))


def heard(samples, rate):
    return Sound.of(Signal(samples.astype(np.float32), rate))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    speech = [samples for name, count in CORPORA.items() for samples in recordings(Path(sys.argv[1], name), count)]
    clean = [heard(samples, RATE) for samples in speech]
    # The demo's voices must pass for speech.
    simulated = [
        heard(speak(rng, Voice.draw(rng, "fm"[n % 2]), ("tel", "mic")[n % 3 == 2], 10)[0], RATE) for n in range(60)
    ]
    spoiled = [heard(damaged(samples, rng), RATE) for samples in speech]
    other_voices = [heard(samples, RATE + shift) for samples in speech for shift in (-800, 800)]
    others = [sound(rng, 6) for _ in range(OTHER_SOUNDS)]
    others = [heard(damaged(each, rng, ["babble"]) if n % 2 else each, RATE) for n, each in enumerate(others)]
    detector, voices = (
        SpeechDetector.fit(clean + spoiled + simulated, others),
        VoiceSpace.fit(clean + spoiled[::2] + other_voices),
    )
    write_record(FILE, KIND, Segmenter(detector, voices, CREDIT))
    FILE.chmod(0o644)
