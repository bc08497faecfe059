"""HMMs of phones or letters and of pauses, which place a text's words and measure how well they fit."""

from collections.abc import Container, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from kwfast.acoustic.pool import StatePool
from kwfast.acoustic.tokens import Tokens
from kwfast.acoustic.units import Inventory
from kwfast.acoustic.word_search import FILLER, find_words
from kwfast.corpus.words import NOT_A_WORD
from kwfast.store import schema

UNEXPLAINED = -1  # in a path: speech outside the words

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_WORST = 4.0  # usual shortfalls that one frame can count for
_FRAMES_A_STATE = 3  # that a word without a place would have taken
_MEASURED_FRAMES, _WIDEST_STRIDE = 400, 4  # a long recording is measured on some of its frames


class Speech(NamedTuple):
    """A recording as the sound models take it."""

    frames: np.ndarray  # (T, D)
    active: np.ndarray  # (T,) by the VAD; all False for features, on which none can be run


class Shortfalls(NamedTuple):
    """How far the states of each word lie below the best ones, in log-density. Last comes the speech outside words."""

    totals: np.ndarray  # (n + 1,)
    frames: np.ndarray


@schema.stored(schema.SOUND_MODELS, eq=False)
class SoundModels:
    inventory: Inventory
    pool: StatePool  # the inventory's states, and then one for pauses
    shortfall: float  # that is usual for a frame of a word that was said

    def tokens(self, text: Sequence[str], spans: np.ndarray | None = None) -> Tokens:
        return word_tokens(self.inventory, text, spans)

    def search(self, speech: Speech, text: Sequence[str]) -> np.ndarray:
        """(n, 2) frames of each word, as in `find_words`."""
        return find_words(self.pool, speech.frames, self.tokens(text), self.shortfall)

    def path(self, speech: Speech, tokens: Tokens) -> np.ndarray:
        """(T,) each frame's state."""
        path = np.where(speech.active, UNEXPLAINED, self.inventory.states).astype(np.int32)
        path[tokens.frame_indices()] = self.pool.viterbi(speech.frames, tokens, n_threads=1)[1]
        return path

    def sounds(self, speech: Speech, text: Sequence[str], spans: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The phones or letters of these words, and their (n, 2) frames. The unit for all rare ones is left out."""
        path, size = self.path(speech, self.tokens(text, spans)), self.inventory.symbol_states
        symbols = np.array([*self.inventory.symbols, ""], str if self.inventory.lexicon else "U1")[path // size]
        starts = np.flatnonzero(np.append(True, (np.diff(path // size) != 0) | (np.diff(path) < 0)))
        named = symbols[starts] != ""
        return symbols[starts][named].tolist(), np.stack([starts, np.append(starts[1:], len(path))], axis=1)[named]

    def shortfalls(self, speech: Speech, tokens: Tokens) -> Shortfalls:
        """A word without a place counts as if the filler had taken it."""
        path, words = self.path(speech, tokens), len(tokens)
        owners = np.full(len(path), words)
        owners[tokens.frame_indices()] = np.repeat(np.arange(words), tokens.lengths)
        stride = int(np.clip(len(path) // _MEASURED_FRAMES, 1, _WIDEST_STRIDE))
        measured = np.flatnonzero(path != self.inventory.states)[::stride]
        densities = self.pool.emissions(speech.frames[measured], n_threads=1)
        below = densities.max(axis=1) - densities[np.arange(len(measured)), path[measured]]  # unexplained: as a pause
        totals = np.bincount(owners[measured], np.minimum(below, _WORST * self.shortfall), words + 1)
        missing = np.append((tokens.lengths == 0) * tokens.chain_lengths * _FRAMES_A_STATE, 0)
        frames = np.bincount(owners[measured], minlength=words + 1)
        return Shortfalls(stride * totals + FILLER * self.shortfall * missing, stride * frames + missing)


def word_tokens(inventory: Inventory, text: Sequence[str], spans: np.ndarray | None = None) -> Tokens:
    """A token for every word, at these (n, 2) frames or with no length."""
    known = {word: _chain(inventory, word) for word in set(text)}
    chains, spans = [known[word] for word in text], np.zeros((len(text), 2), np.int64) if spans is None else spans
    offsets = np.array([0, *accumulate(map(len, chains))])
    states = np.fromiter(chain.from_iterable(chains), np.int32, offsets[-1])
    return Tokens(spans[:, 0], np.maximum(spans[:, 1] - spans[:, 0], 0), offsets, states)


def as_spoken(word: str, lexicon: Container[str]) -> list[str]:
    """A numeral that the lexicon lacks is read digit by digit, in English."""
    if word in lexicon or not (digits := word.replace("-", "")).isdecimal():
        return [word]
    return [digit if digit in lexicon else _DIGITS[int(digit)] for digit in digits]


def _chain(inventory: Inventory, word: str) -> Sequence[int]:
    if word == NOT_A_WORD:
        return ()
    parts = [word] if word in inventory.lexicon else word.replace("-", " ").split()
    spoken = (each for part in parts for each in as_spoken(part, inventory.lexicon))
    return [state for each in spoken for state in inventory.known_chain(each)]
