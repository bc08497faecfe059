"""Baum-Welch statistics under a universal background model (UBM): a GMM, or the HMMs of keywords or of all words."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from kwfast.acoustic.pool import Alignment, StatePool, Tokens, map_means
from kwfast.acoustic.top_n import likelihood_ratios, top_n_ratios
from kwfast.acoustic.training import train_pool
from kwfast.acoustic.units import FEWEST_TOKENS, Inventory, choose_keywords, make_inventory, packed, token_durations
from kwfast.extractors.background import Background
from kwfast.extractors.base import Extractor, Units
from kwfast.extractors.utterance import Utterance
from kwfast.frontend.features import FrontEnd
from kwfast.frontend.speech import runs
from kwfast.store.schema import stored
from kwfast.store.shards import Rows

_FREQUENT_WORDS, _FREQUENT_TOKENS = 8, 1000  # a word's own HMM pays only where most sides say it
_FRAMES_A_SIDE = 2000  # for training, so that EM meets many speakers
_SIDES_A_ROUND = 32  # are sampled at a time, until there are frames enough
_FRAMES_A_GAUSSIAN = 300  # in the background


@stored("views frontends pools inventory viterbi shares", eq=False)
class Ubm(Extractor):
    """Each front end is a view, with a pool of states of its own."""

    views: tuple[str, ...]
    frontends: tuple[FrontEnd, ...]
    pools: tuple[StatePool, ...]
    inventory: Inventory | None
    viterbi: bool
    shares: np.ndarray  # (P,) of the background's frames in each state

    adapts_means = True
    most_gaussians: ClassVar[int]
    own_frames_a_gaussian: ClassVar[float] = 0  # that an average side must give it

    @classmethod
    def trained(cls, units: Units, background: Background, inventory: Inventory | None) -> Self | None:
        frontends = tuple(background.frontends[name] for name in units.frontends)
        views, tokens, frames_a_side = _training_frames(background, frontends, inventory)
        if not (tokens.lengths >= tokens.chain_lengths).any():
            return None
        states = 1 if inventory is None else inventory.states
        affordable = min(len(views[0]) / states / _FRAMES_A_GAUSSIAN, cls.most_gaussians)
        if cls.own_frames_a_gaussian:
            affordable = min(affordable, frames_a_side / states / cls.own_frames_a_gaussian)
        gaussians = units.gaussians or 2 ** int(math.log2(max(affordable, 1)))
        train = partial(train_pool, tokens=tokens, states=states, gaussians=gaussians, n_threads=background.threads)
        pools, path = [], np.zeros(len(views[0]), np.int32)
        if inventory is not None:
            pools.append(train(views[0], alignment=units.alignment))
            _, path = pools[0].viterbi(views[0], tokens, n_threads=background.threads)
        viterbi = inventory is not None and units.alignment == "viterbi"
        pools += [train(view, alignment=path if viterbi else "baum-welch") for view in views[len(pools) :]]
        shares = np.bincount(path[path >= 0], minlength=states) / np.count_nonzero(path >= 0)
        return cls(units.frontends, frontends, tuple(pools), inventory, viterbi, shares.astype(np.float32))

    @property
    def view_names(self) -> tuple[str, ...]:
        return self.views

    @property
    def keywords(self) -> list[str]:
        return list(self.inventory.keywords) if self.inventory else []

    @property
    def means(self) -> list[np.ndarray]:
        return [pool.means for pool in self.pools]

    def tokens(self, utterance: Utterance) -> Tokens:
        return _tokens(utterance, self.inventory)

    def alignment(self, utterance: Utterance) -> tuple[Tokens, Alignment]:
        """The tokens, and under Viterbi their states, which all views and warped copies share."""

        def align() -> tuple[Tokens, Alignment]:
            tokens, frames = self.tokens(utterance), utterance.warped(1.0).frames
            if not self.viterbi:
                return tokens, "baum-welch"
            return tokens, self.pools[0].viterbi(frames(self.frontends[0]), tokens, n_threads=1)[1]

        return utterance.once(self, align)

    def extract(self, utterance: Utterance) -> Rows:
        tokens, alignment = self.alignment(utterance)
        row = {}
        for view, (frontend, pool) in enumerate(zip(self.frontends, self.pools, strict=True)):
            sums = pool.statistics(utterance.frames(frontend), tokens, alignment=alignment, n_threads=1)
            row[f"occupancy_{view}"] = sums.occupancy.astype(np.float32)
            row[f"first_order_{view}"] = sums.first_order.astype(np.float32)
            row[f"fit_{view}"] = np.array(sums.log_likelihood / max(sums.occupancy.sum(), 1), np.float32)
        return row

    def present(self, rows: Rows) -> np.ndarray:
        return rows["occupancy_0"].sum(axis=(1, 2)) > 0

    def pooled(self, rows: Rows, seconds: np.ndarray, sample: Utterance) -> Rows:
        """Each part fits better than the whole would, being normalised for its own level and channel."""
        fits = {field: value for field, value in self.extract(sample).items() if field.startswith("fit_")}
        return {field: values.sum(axis=0) for field, values in rows.items()} | fits

    def quality(self, rows: Rows) -> Rows:
        return {"fit": np.where(self.present(rows), rows["fit_0"], np.nan)}

    def vectors(self, rows: Rows, tau: float, *, scaled: bool) -> list[np.ndarray]:
        """How far MAP moves the means. Scaled, a vector's squared length bounds the KL divergence from the UBM."""
        vectors = []
        for view, pool in enumerate(self.pools):
            moved = map_means(pool.means, rows[f"occupancy_{view}"], rows[f"first_order_{view}"], tau)
            moved -= pool.means
            if scaled:
                moved *= np.sqrt((pool.weights * self.shares[:, None])[..., None] / pool.variances)
            vectors.append(moved.reshape(len(moved), -1))
        return vectors

    def frame_scores(self, utterance: Utterance, rows: Rows, tau: float, terms: Sequence[np.ndarray]) -> np.ndarray:
        """With the occupancies held fixed, a mean's move is a sum over frames, and so is any multiple of it."""
        (tokens, alignment), scores = self.alignment(utterance), np.zeros(len(utterance.speech))
        for view, (moved,) in enumerate(self.vectors(rows, tau, scaled=False)):
            pool, frames = self.pools[view], utterance.frames(self.frontends[view])
            slopes = np.divide(terms[view], moved, out=np.zeros_like(moved), where=moved != 0).reshape(pool.means.shape)
            slopes /= rows[f"occupancy_{view}"][0, ..., None] + tau
            offsets = -np.vecdot(slopes, pool.means)
            shares = pool.frame_terms(frames, tokens, slopes, offsets, alignment=alignment, n_threads=1)
            scores += np.bincount(tokens.frame_indices(), shares, len(scores))
        return scores

    @abstractmethod
    def likelihood_ratios(self, frames: np.ndarray, tokens: Tokens, means: np.ndarray, top: int) -> np.ndarray:
        """For each of n sets of adapted means, the mean log-likelihood ratio of a frame against the first view."""

    def frame_ratios(self, utterance: Utterance, means: np.ndarray) -> np.ndarray:
        """(T,) each frame's share of one of those ratios; zeros if it has no shares."""
        return np.zeros(len(utterance.speech))


class Gmm(Ubm):
    kind = "gmm"
    most_gaussians = 128

    @classmethod
    def fit(cls, name: str, units: Units, background: Background) -> Self | None:
        return cls.trained(units, background, None)

    def likelihood_ratios(self, frames: np.ndarray, tokens: Tokens, means: np.ndarray, top: int) -> np.ndarray:
        return top_n_ratios(self.pools[0], frames, means[:, 0], top=top, n_threads=1)


class WordHmms(Ubm):
    """Frequent words have HMMs of their own. Any other is a chain of phone HMMs, or of letter HMMs."""

    kind = "words"
    needs_words = True
    most_gaussians, own_frames_a_gaussian = 4, 12.0
    sub_words: ClassVar[bool] = True

    @classmethod
    def fit(cls, name: str, units: Units, background: Background) -> Self | None:
        keywords, durations = background_keywords(units, background)
        if not keywords and not (cls.sub_words and sum(map(len, durations.values())) >= FEWEST_TOKENS):
            return None
        inventory = make_inventory(durations, keywords, background.lexicon, sub_words=cls.sub_words)
        return cls.trained(units, background, inventory.resized(units.states, units.sound_states))

    def likelihood_ratios(self, frames: np.ndarray, tokens: Tokens, means: np.ndarray, top: int) -> np.ndarray:
        return likelihood_ratios(self.pools[0], frames, tokens, means, n_threads=1)

    def frame_ratios(self, utterance: Utterance, means: np.ndarray) -> np.ndarray:
        """Each token's log-likelihood ratio, spread evenly over its frames."""
        frames, tokens, ubm = utterance.frames(self.frontends[0]), self.tokens(utterance), self.pools[0]
        base = ubm.log_likelihood(frames, tokens, n_threads=1)
        tokens, base = tokens.take(np.flatnonzero(np.isfinite(base))), base[np.isfinite(base)]
        adapted = replace(ubm, means=means.reshape(ubm.means.shape)).log_likelihood(frames, tokens, n_threads=1)
        ratios = (adapted - base) / tokens.lengths / tokens.lengths.sum()
        return np.bincount(tokens.frame_indices(), np.repeat(ratios, tokens.lengths), len(utterance.speech))


class KeywordHmms(WordHmms):
    """The papers' units: the keywords alone."""

    kind = "keywords"
    needs_keywords = splits_by_keyword = True
    most_gaussians, own_frames_a_gaussian = 8, 0.0
    sub_words = False

    def keyword_parts(self, rows: Rows) -> tuple[np.ndarray, list[slice]]:
        chains, size = self.inventory.chains if self.inventory else [], self.pools[0].means[0].size
        present = [rows["occupancy_0"][:, chain.start : chain.stop].any(axis=(1, 2)) for chain in chains]
        return np.stack(present, axis=1), [slice(chain.start * size, chain.stop * size) for chain in chains]


def background_keywords(units: Units, background: Background) -> tuple[list[str], dict[str, list[float]]]:
    """The keywords that the background says often enough, and the seconds of each token of every word."""
    durations = token_durations(background.transcripts, units.keywords)
    if units.keyword_count is None and not units.keywords:
        return choose_keywords(durations, (), _FREQUENT_WORDS, _FREQUENT_TOKENS), durations
    count = len(units.keywords) if units.keyword_count is None else units.keyword_count
    return choose_keywords(durations, units.keywords, count, FEWEST_TOKENS), durations


def _tokens(utterance: Utterance, inventory: Inventory | None) -> Tokens:
    """An utterance's words or, for a GMM, its runs of speech."""
    if inventory is not None and utterance.words is not None:
        return inventory.tokens(utterance.words, len(utterance.speech))
    starts, ends = runs(utterance.speech if inventory is None else utterance.speech[:0])
    return Tokens.one_state(starts, ends - starts)


def _training_frames(
    background: Background, frontends: tuple[FrontEnd, ...], inventory: Inventory | None
) -> tuple[list[np.ndarray], Tokens, float]:
    """Each view's frames and their tokens: a few from every side, up to the cap. Also how many an average side has."""
    ids = background.ids(with_words=inventory is not None)
    quota = max(_FRAMES_A_SIDE, background.most_frames // max(len(ids), 1))

    def sample(utterance: Utterance) -> tuple[list[np.ndarray], Tokens, int]:
        every = _tokens(utterance, inventory)
        if inventory is None:  # single frames, since one run of speech may outlast the quota
            frames = every.frame_indices()
            frames = frames[np.linspace(0, len(frames) - 1, min(quota, len(frames))).astype(np.intp)]
            tokens = Tokens.one_state([0], [len(frames)])
        else:
            order = np.random.default_rng(0).permutation(len(every))
            tokens = every.take(np.sort(order[np.cumsum(every.lengths[order]) <= quota]))
            frames, tokens = tokens.frame_indices(), packed(tokens)
        return [utterance.frames(frontend)[frames] for frontend in frontends], tokens, int(every.lengths.sum())

    samples: list[tuple[list[np.ndarray], Tokens, int]] = []
    for first in range(0, len(ids), _SIDES_A_ROUND):
        if sum(len(views[0]) for views, *_ in samples) < background.most_frames:
            samples += background.map("Gathering frames", sample, ids[first : first + _SIDES_A_ROUND])
    views, tokens, sizes = zip(*samples, strict=True) if samples else ((), (), (0,))
    offsets = np.cumsum([0, *(len(side[0]) for side in views)])
    return list(map(np.concatenate, zip(*views, strict=True))), Tokens.join(tokens, offsets), float(np.mean(sizes))
