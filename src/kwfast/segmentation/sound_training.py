"""Training an aligner's sound models, from words with their times or from plain text alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kwfast.acoustic.tokens import Tokens
from kwfast.acoustic.training import train_pool
from kwfast.acoustic.units import Inventory, packed
from kwfast.frontend.normalise import reference_frames
from kwfast.segmentation.sound_models import SoundModels, Speech, word_tokens

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]  # perhaps in parallel

_FIRST_FRAMES = 400  # of a plain text's speech, over which an even pace is near enough for the flat start
_GROWTH = 1.5  # of the frames that a round aligns
_FLAT_ROUNDS = 4
_FEWEST_ROUNDS, _ROUND_FRAMES = 4, 3_000_000  # with plain text; little data takes more rounds, up to _MOST_ROUNDS
_MOST_ROUNDS = 20
_FRAMES_A_GAUSSIAN = 150
_TRUSTING = 0.13  # for each dimension, twice the usual shortfall, so that young models leave hardly a word out


@dataclass(frozen=True)
class Example:
    """The start of a recording, with all its words."""

    speech: Speech
    text: Sequence[str]
    spans: np.ndarray | None  # (n, 2) frames, if the words have times
    spoken_frames: int  # in the whole recording

    def first(self, frames: int) -> "Example":
        """Words that have times are cut nowhere."""
        if self.spans is not None:
            return self
        return replace(self, speech=Speech(self.speech.frames[:frames], self.speech.active[:frames]))

    def tokens(self, sounds: SoundModels) -> Tokens:
        return sounds.tokens(self.text, sounds.search(self.speech, self.text) if self.spans is None else self.spans)


def train_sounds(
    inventory: Inventory, examples: Sequence[Example], most_gaussians: int, each: Mapper, threads: int
) -> SoundModels | None:
    """A flat start by Baum-Welch, then Viterbi re-estimation with optional pauses. None if no word fits its frames.

    Young models lose their way in a long recording, so each round goes further into those that have plain text.
    """
    starts = [_flat_start(inventory, example) for example in examples]
    offsets = np.cumsum([0, *(len(frames) for frames, _ in starts)])
    tokens = Tokens.join([own for _, own in starts], offsets)
    if not ((tokens.lengths >= tokens.chain_lengths) & (tokens.chain_lengths > 1)).any():
        return None
    train = partial(train_pool, states=inventory.states + 1, n_threads=threads)
    pool = train(np.concatenate([frames for frames, _ in starts]), tokens, gaussians=1, iterations=_FLAT_ROUNDS)
    sounds = SoundModels(inventory, pool, _TRUSTING * pool.means.shape[2])
    for length, gaussians in _rounds(examples, len(pool.means), most_gaussians):
        parts = [example.first(length) for example in examples]
        paths = each(partial(_path, sounds), parts)
        frames = np.concatenate([part.speech.frames for part in parts])
        whole, path = Tokens.one_state([0], [len(frames)]), np.concatenate(paths)
        sounds = replace(sounds, pool=train(frames, whole, gaussians=gaussians, alignment=path, iterations=2))
    return sounds


def _path(sounds: SoundModels, example: Example) -> np.ndarray:
    return sounds.path(example.speech, example.tokens(sounds))


def _flat_start(inventory: Inventory, example: Example) -> tuple[np.ndarray, Tokens]:
    """The frames of the first few seconds of speech and of some pauses, and their tokens."""
    frames, active = example.speech
    spoken = np.flatnonzero(reference_frames(active, len(active)))[:_FIRST_FRAMES]
    pauses, words = np.flatnonzero(~active)[: _FIRST_FRAMES // 4], word_tokens(inventory, example.text, example.spans)
    if example.spans is None:
        states = words.chains[: round(len(words.chains) * len(spoken) / max(example.spoken_frames, 1))]
        words = Tokens(np.zeros(1, np.int64), np.array([len(spoken)]), np.array([0, len(states)]), states)
    else:
        words = words.take(np.cumsum(words.lengths) <= _FIRST_FRAMES)
        spoken, words = words.frame_indices(), packed(words)
    pause = Tokens(np.zeros(1, np.int64), np.array([len(pauses)]), np.arange(2), np.array([inventory.states], np.int32))
    return frames[np.append(spoken, pauses)], Tokens.join([words, pause], [0, len(spoken)])


def _rounds(examples: Sequence[Example], states: int, most_gaussians: int) -> list[tuple[int, int]]:
    """For each round, how many frames of each plain text to align, and the Gaussians of a state."""
    lengths = np.array([len(example.speech.frames) for example in examples])
    plain = lengths[[example.spans is None for example in examples]]
    reaches = [int(_GROWTH * _FIRST_FRAMES)]
    while reaches[-1] < plain.max(initial=0):
        reaches.append(int(_GROWTH * reaches[-1]))
    count, rounds = len(reaches), []
    if 2 * len(plain) > len(lengths):
        count = max(count, int(np.clip(_ROUND_FRAMES // lengths.sum(), _FEWEST_ROUNDS, _MOST_ROUNDS)))
    for number in range(count):
        reach = reaches[-(-(number + 1) * len(reaches) // count) - 1]
        affordable = np.minimum(lengths, reach if len(plain) else lengths).sum() / states / _FRAMES_A_GAUSSIAN
        rounds.append((reach, int(np.clip(most_gaussians ** ((number + 1) / count), 1, max(affordable, 1)))))
    return rounds


def with_usual_shortfall(sounds: SoundModels, examples: Sequence[Example], each: Mapper) -> SoundModels:
    """Measured on recordings that training has not seen, since the search's costs follow from it."""

    def measure(example: Example) -> float:
        totals, frames = sounds.shortfalls(example.speech, tokens := example.tokens(sounds))
        placed = np.flatnonzero(tokens.lengths)
        return totals[placed].sum() / frames[placed].sum() if frames[placed].any() else np.nan

    found = np.array(each(measure, examples))
    return replace(sounds, shortfall=float(np.nanmedian(found))) if (found > 0).any() else sounds
