"""Which states each spoken word passes through: a keyword's own, or those of its phones or letters."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, fields, replace
from functools import cached_property, lru_cache
from itertools import accumulate, chain, pairwise

import numpy as np

from kwfast.acoustic.tokens import Tokens
from kwfast.corpus.words import Words
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.store import schema

Lexicon = Mapping[str, Sequence[str]]

FEWEST_TOKENS = 20  # of a keyword or a sub-word unit in the background, to train its HMM
_MOST_SYMBOLS = 200
_RARE = ""  # the one unit that stands for all rare phones or letters


def word_frames(words: Words, frames: int) -> np.ndarray:
    """Each word's (n, 2) frames [start, end), in a side of that many frames."""
    return np.clip(np.rint(np.stack([words.start, words.end], axis=1) * FRAME_RATE), 0, frames).astype(np.int64)


def packed(tokens: Tokens) -> Tokens:
    """The same tokens over `frames[tokens.frame_indices()]`."""
    return replace(tokens, starts=tokens.first_positions[:-1])


def phrases(words: Words, keywords: Mapping[str, int]) -> Iterator[tuple[str, int, int]]:
    """Each word, or run of words that is a keyword, with the numbers of its first and last word. The longest wins."""
    text, follows = words.text, words.follows.tolist()
    longest = 1 + max((keyword.count(" ") for keyword in keywords), default=0)
    openers = {keyword.partition(" ")[0] for keyword in keywords if " " in keyword}
    last = -1
    for first, phrase in enumerate(text):
        if first > last:
            last = first
            for end in range(first + 1, min(first + longest, len(text))) if phrase in openers else ():
                if not follows[end]:
                    break
                if (longer := " ".join(text[first : end + 1])) in keywords:
                    phrase, last = longer, end
            yield phrase, first, last


@schema.stored(schema.INVENTORY)
class Inventory:
    """The states of a pool: first those of each keyword, then those of each symbol.

    A symbol is a phone or, without a lexicon, a letter. A pair of letters stands for its first, before its second.
    """

    keywords: dict[str, int]  # each one's number of states
    symbols: tuple[str, ...] = ()
    symbol_states: int = 0
    lexicon: dict[str, str] = field(default_factory=dict)  # phones, with spaces between them
    letter_phones: dict[str, str] = field(default_factory=dict)  # to spell words that the lexicon lacks

    @cached_property
    def chains(self) -> list[range]:
        """The states of each keyword and then of each symbol."""
        sizes = [*self.keywords.values(), *[self.symbol_states] * len(self.symbols)]
        return [range(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]

    @property
    def states(self) -> int:
        return self.chains[-1].stop

    @cached_property
    def _keyword_chains(self) -> dict[str, range]:
        return dict(zip(self.keywords, self.chains, strict=False))

    @cached_property
    def symbol_chains(self) -> dict[str, range]:
        return dict(zip(self.symbols, self.chains[len(self.keywords) :], strict=True))

    def resized(self, keyword_states: int | None, symbol_states: int | None) -> "Inventory":
        """With so many states, where a number is given."""
        keywords = {word: keyword_states or size for word, size in self.keywords.items()}
        return replace(self, keywords=keywords, symbol_states=symbol_states or self.symbol_states)

    def spelling(self, word: str) -> list[str]:
        if word in self.lexicon:
            return self.lexicon[word].split()
        if self.lexicon:
            return [self.letter_phones.get(letter, letter) for letter in word if letter.isalnum()]
        return [pair if pair in self.symbols else pair[0] for pair in _letter_pairs(word)]

    def chain(self, phrase: str) -> Sequence[int]:
        if phrase in self._keyword_chains or not self.symbols:
            return self._keyword_chains.get(phrase, ())
        chains, rare = self.symbol_chains, self.symbol_chains.get(_RARE, ())
        return [state for symbol in self.spelling(phrase) for state in chains.get(symbol, rare)]

    @cached_property
    def known_chain(self) -> Callable[[str], Sequence[int]]:
        return lru_cache(maxsize=2**16)(self.chain)

    def __reduce__(self) -> tuple:
        return Inventory, tuple(getattr(self, each.name) for each in fields(self))

    def tokens(self, words: Words, frames: int) -> Tokens:
        """A token for each word or keyword phrase that has states."""
        known = self.known_chain
        found = [(known(phrase), first, last) for phrase, first, last in phrases(words, self.keywords) if known(phrase)]
        chains, firsts, lasts = map(list, zip(*found, strict=True)) if found else ([], [], [])
        spans = word_frames(words, frames)
        starts = spans[firsts, 0]
        offsets = np.array([0, *accumulate(map(len, chains))])
        lengths = np.maximum(spans[lasts, 1] - starts, 0)
        return Tokens(starts, lengths, offsets, np.fromiter(chain.from_iterable(chains), np.int32, offsets[-1]))


def token_durations(transcripts: Sequence[Words], keywords: Sequence[str]) -> dict[str, list[float]]:
    """The seconds of every token of each word and keyword phrase."""
    durations, wanted = defaultdict(list), dict.fromkeys(keywords, 0)
    for words in transcripts:
        starts, ends = words.start.tolist(), words.end.tolist()
        for phrase, first, last in phrases(words, wanted):
            durations[phrase].append(ends[last] - starts[first])
    return dict(durations)


def choose_keywords(durations: Mapping[str, list[float]], wanted: Sequence[str], count: int, fewest: int) -> list[str]:
    """Those of `wanted` that have `fewest` tokens, made up to `count` with the most frequent words that have."""
    frequent = sorted((word for word in durations if len(durations[word]) >= fewest), key=lambda w: -len(durations[w]))
    kept = [word for word in wanted if len(durations.get(word, ())) >= fewest]
    return [*kept, *(word for word in frequent if word not in kept)][:count]


def make_inventory(
    durations: Mapping[str, list[float]], keywords: Sequence[str], lexicon: Lexicon, *, sub_words: bool, pairs: int = 0
) -> Inventory:
    """States for the keywords and, with `sub_words`, for the phones of the lexicon or else for letters.

    So many of the most frequent `pairs` of letters get states of their own.
    """
    pronounced = {word: " ".join(phones) for word, phones in lexicon.items()}
    paired = Counter(pair for word, tokens in durations.items() if pairs for pair in _letter_pairs(word) * len(tokens))
    common = tuple(pair for pair, count in paired.most_common(pairs) if count >= 5 * FEWEST_TOKENS)
    speller = Inventory({}, common, lexicon=pronounced, letter_phones=_letter_phones(lexicon))
    sizes = {}
    for keyword in keywords:
        phones = sum(len(speller.spelling(word)) for word in keyword.split())
        sizes[keyword] = max(1, min(3 * phones, round(float(np.median(durations[keyword])) * FRAME_RATE / 4)))
    if not sub_words:
        return Inventory(sizes)
    counts: Counter[str] = Counter()
    for word in durations.keys() - sizes.keys():
        for symbol in speller.spelling(word):
            counts[symbol] += len(durations[word])
    ranked = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))[:_MOST_SYMBOLS]
    symbols = (*(symbol for symbol in ranked if counts[symbol] >= FEWEST_TOKENS), _RARE)
    return Inventory(sizes, symbols, 3 if lexicon else 2, pronounced, speller.letter_phones)


def _letter_pairs(word: str) -> list[str]:
    """Each letter with the next, or with a space at the end."""
    return [letter + following for letter, following in pairwise(f"{word} ") if letter.isalnum()]


def _letter_phones(lexicon: Lexicon) -> dict[str, str]:
    """The phone that most often stands in each letter's place."""
    pairs = Counter(
        (letter, phones[(2 * place + 1) * len(phones) // (2 * len(word))])
        for word, phones in lexicon.items()
        if phones
        for place, letter in enumerate(word)
    )
    return {letter: phone for (letter, phone), _ in reversed(pairs.most_common())}
