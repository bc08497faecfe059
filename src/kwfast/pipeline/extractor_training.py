"""Training what measures a side: background HMMs, GMMs and N-gram vocabularies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from kwfast.acoustic.ngrams import Vocabulary
from kwfast.acoustic.pool import StatePool, Tokens
from kwfast.acoustic.prosody import pitch_bin_edges
from kwfast.acoustic.training import train_pool
from kwfast.acoustic.units import (
    FEWEST_TOKENS,
    Inventory,
    Lexicon,
    choose_keywords,
    make_inventory,
    packed,
    token_durations,
)
from kwfast.errors import InputError
from kwfast.frontend.features import Analysis, FrontEnd
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.workspace import Workspace
from kwfast.recipes.settings import Recipe, Units
from kwfast.store.records import identity
from kwfast.systems.extractors import External, Extractor, Means, NgramCounter, Ngrams, spoken_tokens
from kwfast.systems.listener import Listener, Recording
from kwfast.systems.parts import Parts, part_named

Result = TypeVar("Result")

_MOST_SIDES = 5000  # that EM and the choice of keywords look at
_VOCABULARY_SIDES = 300
_FREQUENT_WORDS, _FREQUENT_TOKENS = 8, 1000  # a word's own HMM pays only where most sides say it
_FRAMES_A_SIDE = 2000  # so that EM meets many speakers
_ROUND = 32  # sides at a time, until there are frames enough
_FRAMES_A_GAUSSIAN, _OWN_FRAMES_A_GAUSSIAN = 300, 12  # in the background, and in one side
_MOST_GAUSSIANS = {"gmm": 128, "words": 4, "keywords": 8, "ngrams": 4}


@dataclass(frozen=True)
class ExtractorTrainer:
    space: Workspace
    recipe: Recipe
    listener: Listener
    lexicon: Lexicon
    parts: Parts
    items: Sequence[Item]  # in the order in which to use them

    def train_all(self) -> dict[str, Extractor]:
        """An extractor for each of the recipe's units, but for those that need word times if there are none."""
        sides = identity([item.entry.side.digest() for item in self.items[:_MOST_SIDES]])
        trained: dict[str, Extractor] = {}
        for name, units in self.recipe.units.items():
            if units.kind == "external":
                trained[name] = self._external(name)
                continue
            frontends = tuple(self.recipe.frontends[view] for view in units.frontends)
            lexicon = None if units.kind == "gmm" else dict(self.lexicon)
            inputs = (units, frontends, self.listener.rate, self.recipe.background.frames, lexicon, sides)
            extractor = self.space.stage(Extractor | None, inputs, partial(self._train, name, units, frontends))
            if extractor is not None:
                trained[name] = extractor
        return trained

    def _train(self, name: str, units: Units, frontends: tuple[FrontEnd, ...]) -> Extractor | None:
        self.space.workers.say(f"Training the background models of {name!r}")
        if units.kind == "gmm":
            return self._means(units, frontends, None)
        transcripts = self._each(
            "Reading words", lambda item: item.entry.side.read_words(1e9), self.items[:_MOST_SIDES]
        )
        durations = token_durations([words for words in transcripts if words], units.keywords)
        if units.keyword_count is None and not units.keywords:
            keywords = choose_keywords(durations, (), _FREQUENT_WORDS, _FREQUENT_TOKENS)
        else:
            count = len(units.keywords) if units.keyword_count is None else units.keyword_count
            keywords = choose_keywords(durations, units.keywords, count, FEWEST_TOKENS)
        if not keywords and (units.kind != "words" or sum(map(len, durations.values())) < FEWEST_TOKENS):
            return None
        own = [] if units.kind == "ngrams" else keywords
        means = self._means(
            units, frontends, make_inventory(durations, own, self.lexicon, sub_words=units.kind != "keywords")
        )
        return self._ngrams(units, means, keywords) if means and units.kind == "ngrams" else means

    def _each(self, label: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        def attempt(item: Item) -> list[Result]:
            try:
                return [] if item.id in self.space.skipped else [function(item)]
            except InputError as error:
                self.space.skip(item.id, str(error))
                return []

        return [result for found in self.space.workers.map(label, attempt, items) for result in found]

    def _hear(self, item: Item) -> Recording:
        return self.listener.hear(item.entry.side, item.id, self.space.features)

    def _means(self, units: Units, frontends: tuple[FrontEnd, ...], inventory: Inventory | None) -> Means | None:
        views, tokens, frames_a_side = self._gather(frontends, inventory)
        states = 1 if inventory is None else inventory.states
        if not (tokens.lengths >= tokens.chain_lengths).any():
            return None
        affordable = min(len(views[0]) / states / _FRAMES_A_GAUSSIAN, _MOST_GAUSSIANS[units.kind])
        if units.kind == "words":
            affordable = min(affordable, frames_a_side / states / _OWN_FRAMES_A_GAUSSIAN)
        gaussians = units.gaussians or 2 ** int(math.log2(max(affordable, 1)))
        viterbi = inventory is not None and units.alignment == "viterbi"
        train = partial(train_pool, tokens=tokens, states=states, gaussians=gaussians)
        pools: list[StatePool] = []
        path = np.zeros(len(views[0]), np.int32)
        if inventory is not None:
            threads = self.space.workers.threads
            pools.append(train(views[0], alignment=units.alignment, n_threads=threads))
            _, path = pools[0].viterbi(views[0], tokens, n_threads=threads)
        rest = partial(train, alignment=path if viterbi else "baum-welch", n_threads=self.space.workers.threads)
        pools += map(rest, views[len(pools) :])
        shares = np.bincount(path[path >= 0], minlength=states) / np.count_nonzero(path >= 0)
        return Means(units.frontends, frontends, tuple(pools), inventory, viterbi, shares.astype(np.float32))

    def _gather(
        self, frontends: tuple[FrontEnd, ...], inventory: Inventory | None
    ) -> tuple[list[np.ndarray], Tokens, float]:
        """Each view's frames, and their tokens: a few from every side, up to the cap. Also a side's mean frames."""
        cap = self.recipe.background.frames
        items = [item for item in self.items if inventory is None or item.entry.side.has_words][:_MOST_SIDES]
        quota = max(_FRAMES_A_SIDE, cap // max(len(items), 1))

        sizes: list[int] = []

        def sample(item: Item) -> tuple[list[np.ndarray], Tokens]:
            recording = self._hear(item)
            tokens = spoken_tokens(inventory, recording)
            sizes.append(int(tokens.lengths.sum()))
            if inventory is None:  # single frames, since one run of speech may outlast the quota
                frames = tokens.frame_indices()
                frames = frames[np.linspace(0, len(frames) - 1, min(quota, len(frames))).astype(np.intp)]
                tokens = Tokens.one_state([0], [len(frames)])
            else:
                order = np.random.default_rng(0).permutation(len(tokens))
                tokens = tokens.take(np.sort(order[np.cumsum(tokens.lengths[order]) <= quota]))
                frames, tokens = tokens.frame_indices(), packed(tokens)
            return [recording.frames(frontend)[frames] for frontend in frontends], tokens

        samples: list[tuple[list[np.ndarray], Tokens]] = []
        for first in range(0, len(items), _ROUND):
            if sum(len(views[0]) for views, _ in samples) < cap:
                samples += self._each("Gathering frames", sample, items[first : first + _ROUND])
        offsets = np.cumsum([0, *(len(views[0]) for views, _ in samples)])
        joined = [np.concatenate(view) for view in zip(*(views for views, _ in samples), strict=True)]
        return joined, Tokens.join([tokens for _, tokens in samples], offsets), sum(sizes) / max(len(sizes), 1)

    def _ngrams(self, units: Units, phones: Means, keywords: list[str]) -> Ngrams:
        items = [item for item in self.items if item.entry.side.has_words][:_VOCABULARY_SIDES]

        def pitch(item: Item) -> np.ndarray:
            source = self._hear(item).source
            return source.pitch[0] if isinstance(source, Analysis) else np.zeros(0, np.float32)

        tracks = self._each("Learning pitch bins", pitch, items)
        edges = pitch_bin_edges(tracks) if any(track.any() for track in tracks) else None
        counter = NgramCounter(phones, {word: number for number, word in enumerate(keywords)}, edges, units.beam)
        counts = self._each("Choosing N-grams", lambda item: counter.counts(self._hear(item)), items)
        return Ngrams(counter, Vocabulary.fit(counts, size=units.vocabulary))

    def _external(self, name: str) -> External:
        part = part_named(self.parts, name)
        found = self._each(
            "Reading vectors", lambda item: part.vector(item.entry.side, item.id), self.items[:_VOCABULARY_SIDES]
        )
        vectors = [vector for vector in found if vector is not None]
        if len({len(vector) for vector in vectors}) != 1:
            raise InputError(f"the units {name!r} need vectors, all of one length, for the background's side ids")
        return External(name, np.mean(vectors, axis=0))
