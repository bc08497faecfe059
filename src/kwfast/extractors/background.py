"""What an extractor is fitted on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from kwfast.acoustic.units import Lexicon
from kwfast.corpus.side import Side
from kwfast.corpus.words import Words
from kwfast.extractors.utterance import Utterance
from kwfast.frontend.features import FrontEnd

Result = TypeVar("Result")


@dataclass(frozen=True)
class Background:
    """The background's utterances, read on demand, and what the recipe and the corpus say about them."""

    sides: Mapping[str, Side]  # by id; speakers take turns, so the first few sides are a varied sample
    frontends: Mapping[str, FrontEnd]
    lexicon: Lexicon
    parts: Mapping[str, Any]  # the user's function or file, for the units that take one
    most_frames: int
    threads: int
    utterance: Callable[[str], Utterance]
    map_ids: Callable[[str, Callable[[str], Any], Sequence[str]], list[Any]]  # in parallel; drops the sides that fail

    def ids(self, *, with_words: bool = False) -> list[str]:
        return [id for id, side in self.sides.items() if side.has_transcript or not with_words]

    def map(self, label: str, function: Callable[[Utterance], Result], ids: Sequence[str]) -> list[Result]:
        return self.map_ids(label, lambda id: function(self.utterance(id)), ids)

    @cached_property
    def transcripts(self) -> list[Words]:
        def read(id: str) -> Words | None:
            return self.sides[id].read_words(1e9) if self.sides[id].has_words else self.utterance(id).words

        return [words for words in self.map_ids("Reading words", read, self.ids(with_words=True)) if words]
