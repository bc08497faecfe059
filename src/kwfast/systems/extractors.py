"""What is measured in each recording and kept in the store: statistics, N-gram counts or an outside vector."""

import numpy as np
from msgspec import Struct

from kwfast.acoustic.lattice_counts import lattice_counts
from kwfast.acoustic.ngrams import Counts, Vocabulary
from kwfast.acoustic.phone_loop import loop_counts
from kwfast.acoustic.pool import Alignment, StatePool, Tokens, map_means
from kwfast.acoustic.prosody import pitch_counts
from kwfast.acoustic.units import Inventory, phrases, word_frames
from kwfast.frontend.features import Analysis, FrontEnd
from kwfast.frontend.speech import runs
from kwfast.store.shards import Rows
from kwfast.systems.listener import Recording
from kwfast.systems.parts import Parts, part_named


def spoken_tokens(inventory: Inventory | None, recording: Recording) -> Tokens:
    """The words of a recording or, for a GMM, its runs of speech."""
    if inventory is not None and recording.words is not None:
        return inventory.tokens(recording.words, len(recording.speech))
    starts, ends = runs(recording.speech if inventory is None else recording.speech[:0])
    return Tokens.one_state(starts, ends - starts)


class Means(Struct, frozen=True, tag=True):
    """HMMs, or a GMM, over one or more front ends. Each front end is a view with a pool of its own."""

    views: tuple[str, ...]
    frontends: tuple[FrontEnd, ...]
    pools: tuple[StatePool, ...]
    inventory: Inventory | None
    viterbi: bool
    shares: np.ndarray  # (P,) of the background's frames in each state

    @property
    def keywords(self) -> list[str]:
        return list(self.inventory.keywords) if self.inventory else []

    def alignment(self, recording: Recording) -> tuple[Tokens, Alignment]:
        """The tokens, and the states that all views and warped copies share, if any."""
        if (key := id(self)) not in recording.notes:
            tokens = spoken_tokens(self.inventory, recording)
            states: Alignment = "baum-welch"
            if self.viterbi:
                _, states = self.pools[0].viterbi(recording.warped(1.0).frames(self.frontends[0]), tokens, n_threads=1)
            recording.notes[key] = tokens, states
        return recording.notes[key]

    def measure(self, recording: Recording, parts: Parts) -> Rows:
        tokens, alignment = self.alignment(recording)
        row = {}
        for view, (frontend, pool) in enumerate(zip(self.frontends, self.pools, strict=True)):
            found = pool.statistics(recording.frames(frontend), tokens, alignment=alignment, n_threads=1)
            row[f"occupancy_{view}"] = found.occupancy.astype(np.float32)
            row[f"first_order_{view}"] = found.first_order.astype(np.float32)
            row[f"fit_{view}"] = np.array(found.log_likelihood / max(found.occupancy.sum(), 1), np.float32)
        return row

    def present(self, rows: Rows) -> np.ndarray:
        return rows["occupancy_0"].sum(axis=(1, 2)) > 0

    def keyword_parts(self, rows: Rows) -> tuple[np.ndarray, list[slice]]:
        """Whether each side (n, K) has each keyword, and the keywords' columns in a vector."""
        chains, size = self.inventory.chains if self.inventory else [], self.pools[0].means[0].size
        present = [rows["occupancy_0"][:, chain.start : chain.stop].any(axis=(1, 2)) for chain in chains]
        return np.stack(present, axis=1), [slice(chain.start * size, chain.stop * size) for chain in chains]

    def vectors(self, rows: Rows, tau: float, *, scaled: bool) -> list[np.ndarray]:
        """For each view, how far MAP moves the means (n, D). Scaled, its squared length bounds the KL divergence."""
        vectors = []
        for view, pool in enumerate(self.pools):
            moved = map_means(pool.means, rows[f"occupancy_{view}"], rows[f"first_order_{view}"], tau)
            moved -= pool.means
            if scaled:
                moved *= np.sqrt((pool.weights * self.shares[:, None])[..., None] / pool.variances)
            vectors.append(moved.reshape(len(moved), -1))
        return vectors


class NgramCounter(Struct, frozen=True):
    """Phone and pitch N-grams inside keywords. The phones come from the side's lattice, or else from an open loop."""

    phones: Means
    keywords: dict[str, int]  # each one's number
    pitch_edges: np.ndarray | None
    beam: float

    def counts(self, recording: Recording) -> Counts:
        words, inventory = recording.words, self.phones.inventory
        found = [] if words is None else [token for token in phrases(words, self.keywords) if token[0] in self.keywords]
        if words is None or inventory is None or not found:
            return Counts.join([])
        frames = word_frames(words, len(recording.speech))
        spans = np.array([(frames[first, 0], max(frames[first, 0], frames[last, 1])) for _, first, last in found])
        numbers = np.array([self.keywords[keyword] for keyword, *_ in found])
        if (lattice := recording.side.read_lattice()) is not None:
            symbols = {symbol: number for number, symbol in enumerate(inventory.symbols) if symbol}
            counts = lattice_counts(lattice, symbols, spans, numbers, beam=self.beam)
        else:
            features = recording.frames(self.phones.frontends[0])
            counts = loop_counts(self.phones.pools[0], inventory.chains, features, spans, numbers, beam=self.beam)
        if self.pitch_edges is None or not isinstance(recording.source, Analysis):
            return counts
        hertz = recording.source.pitch[0] * recording.warp
        return Counts.join([counts, pitch_counts(hertz, self.pitch_edges, spans, numbers)])


class Ngrams(Struct, frozen=True, tag=True):
    counter: NgramCounter
    vocabulary: Vocabulary
    views: tuple[str, ...] = ("",)

    @property
    def keywords(self) -> list[str]:
        return list(self.counter.keywords)

    def measure(self, recording: Recording, parts: Parts) -> Rows:
        return {"counts": self.vocabulary.counts(self.counter.counts(recording))}

    def present(self, rows: Rows) -> np.ndarray:
        return rows["counts"].sum(axis=1) > 0

    def vectors(self, rows: Rows, tau: float, *, scaled: bool) -> list[np.ndarray]:
        return [self.vocabulary.vectors(rows["counts"])]


class External(Struct, frozen=True, tag=True):
    """Vectors that the user's own function or file gives. They say nothing of an excerpt or a warped copy."""

    name: str
    mean: np.ndarray  # of the background
    views: tuple[str, ...] = ("",)

    @property
    def keywords(self) -> list[str]:
        return []

    def measure(self, recording: Recording, parts: Parts) -> Rows:
        vector = None
        if recording.whole and recording.warp == 1 and recording.speech.any():
            vector = part_named(parts, self.name).vector(recording.side, recording.id, len(self.mean))
        return {"vector": self.mean if vector is None else vector, "present": np.array(vector is not None)}

    def present(self, rows: Rows) -> np.ndarray:
        return rows["present"]

    def vectors(self, rows: Rows, tau: float, *, scaled: bool) -> list[np.ndarray]:
        return [rows["vector"] - self.mean]


Extractor = Means | Ngrams | External
