"""Phone and pitch N-grams inside keywords. The phones come from the side's lattice, or else from an open loop."""

from dataclasses import replace
from typing import Self

import numpy as np

from kwfast.acoustic.lattice_counts import lattice_counts
from kwfast.acoustic.ngrams import Counts, Vocabulary
from kwfast.acoustic.phone_loop import loop_counts
from kwfast.acoustic.prosody import pitch_bin_edges, pitch_counts
from kwfast.acoustic.units import make_inventory, phrases, word_frames
from kwfast.extractors.background import Background
from kwfast.extractors.base import Extractor, Units
from kwfast.extractors.ubm import WordHmms, background_keywords
from kwfast.extractors.utterance import Utterance
from kwfast.store.schema import stored
from kwfast.store.shards import Rows

_VOCABULARY_SIDES = 300


class _PhoneHmms(WordHmms):
    own_frames_a_gaussian = 0.0  # they are never adapted to one side


@stored("phones keywords pitch_edges beam vocabulary", keywords="keyword_numbers")
class Ngrams(Extractor):
    phones: WordHmms
    keyword_numbers: dict[str, int]
    pitch_edges: np.ndarray | None
    beam: float
    vocabulary: Vocabulary

    kind = "ngrams"
    needs_words = needs_keywords = needs_pitch = sparse = True

    @classmethod
    def fit(cls, name: str, units: Units, background: Background) -> Self | None:
        keywords, durations = background_keywords(units, background)
        inventory = make_inventory(durations, [], background.lexicon, sub_words=True).resized(None, units.sound_states)
        if not keywords or (phones := _PhoneHmms.trained(units, background, inventory)) is None:
            return None
        ids = background.ids(with_words=True)[:_VOCABULARY_SIDES]
        tracks = background.map("Learning pitch bins", _pitch, ids)
        edges = pitch_bin_edges(tracks) if any(track.any() for track in tracks) else None
        numbers = {word: number for number, word in enumerate(keywords)}
        counter = cls(phones, numbers, edges, units.beam, Vocabulary(np.zeros(0, np.int64), np.zeros(0, np.float32)))
        counts = background.map("Choosing N-grams", counter.counts, ids)
        return replace(counter, vocabulary=Vocabulary.fit(counts, size=units.vocabulary))

    @property
    def keywords(self) -> list[str]:
        return list(self.keyword_numbers)

    def counts(self, utterance: Utterance) -> Counts:
        words, inventory, keywords = utterance.words, self.phones.inventory, self.keyword_numbers
        said = [] if words is None else [token for token in phrases(words, keywords) if token[0] in keywords]
        if words is None or inventory is None or not said:
            return Counts.join([])
        frames = word_frames(words, len(utterance.speech))
        spans = np.array([(frames[first, 0], max(frames[first, 0], frames[last, 1])) for _, first, last in said])
        numbers = np.array([keywords[keyword] for keyword, *_ in said])
        if (lattice := utterance.side.read_lattice()) is not None:
            symbols = {symbol: number for number, symbol in enumerate(inventory.symbols) if symbol}
            counts = lattice_counts(lattice, symbols, spans, numbers, beam=self.beam)
        else:
            features = utterance.frames(self.phones.frontends[0])
            counts = loop_counts(self.phones.pools[0], inventory.chains, features, spans, numbers, beam=self.beam)
        if self.pitch_edges is None:
            return counts
        return Counts.join([counts, pitch_counts(_pitch(utterance), self.pitch_edges, spans, numbers)])

    def extract(self, utterance: Utterance) -> Rows:
        return {"counts": self.vocabulary.counts(self.counts(utterance))}

    def present(self, rows: Rows) -> np.ndarray:
        return rows["counts"].sum(axis=1) > 0

    def vectors(self, rows: Rows, tau: float, *, scaled: bool) -> list[np.ndarray]:
        return [self.vocabulary.vectors(rows["counts"])]


def _pitch(utterance: Utterance) -> np.ndarray:
    return utterance.analysis.pitch[0] * utterance.warp if utterance.analysis else np.zeros(0, np.float32)
