"""The windowed search, against a full one over every word and frame."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kwfast.acoustic.pool import StatePool
from kwfast.acoustic.tokens import Tokens
from kwfast.acoustic.word_search import COSTS, FILLER, find_words

STATES, PAUSE, SHORTFALL = 24, 24, 2.0
MEANS = np.random.default_rng(0).normal(size=(STATES + 1, 1, 12)) * 0.8
POOL = StatePool(np.ones((STATES + 1, 1)), MEANS, np.ones_like(MEANS), np.full(STATES + 1, 0.7))


def random_words(rng, count):
    """None ends in a state that another starts with, which would make their boundary a tie."""
    middles = (rng.integers(STATES, size=rng.integers(1, 7)) for _ in range(count))
    return [np.r_[rng.integers(STATES // 2), middle, rng.integers(STATES // 2, STATES)] for middle in middles]


def spoken(rng, words):
    """Simulated frames, and each word's first."""
    path, starts = [], []
    for word in words:
        path += [PAUSE] * rng.choice([0, 0, 20])
        starts.append(len(path))
        path += np.repeat(word, rng.integers(2, 6, len(word))).tolist()
    return MEANS[path, 0] + rng.normal(size=(len(path), 12)), np.array(starts)


def search(frames, words):
    offsets, none = np.cumsum([0, *map(len, words)]), np.zeros(len(words), int)
    return find_words(POOL, frames, Tokens(none, none, offsets, np.concatenate([[], *words]).astype(int)), SHORTFALL)


def full_search(frames, words):
    """Viterbi over a matrix of transitions. Each gap has a state for its pause and one for its filler."""
    cost = {name: SHORTFALL * value for name, value in COSTS.items()}
    densities = POOL.emissions(frames).astype(float)
    filler = np.maximum(densities.max(axis=1) - FILLER * SHORTFALL, densities[:, PAUSE])
    columns, owners, exits, firsts = [], [], [], []
    for number in range(len(words) + 1):
        exits.append([len(columns) - 1] * (number > 0) + [len(columns), len(columns) + 1])
        own = words[number] if number < len(words) else []
        firsts.append(len(columns) + 2)
        columns += [densities[:, PAUSE], filler, *(densities[:, state] for state in own)]
        owners += [-1, -1, *[number] * len(own)]
    moves, ends = np.where(np.eye(len(owners)), 0, -np.inf), np.full(len(owners), -np.inf)
    for gap, leaving in enumerate(exits):
        ends[leaving] = -cost["skip"] * (gap < len(words))
        if gap:
            moves[leaving[0], leaving[1:]] = -cost["pause"], -cost["stray"]
        for later in range(gap, len(words)):
            moves[leaving, firsts[later]] = -(cost["skip"] + cost["each_skipped"] * (later - gap)) * (later > gap)
    for state in range(1, len(owners)):
        if owners[state] == owners[state - 1] >= 0:
            moves[state - 1, state] = 0
    scores, origins = np.array([0, -cost["stray"], *[-np.inf] * (len(owners) - 2)]), []
    for row in np.array(columns).T:
        origins.append((scores[:, None] + moves).argmax(axis=0))
        scores = (scores[:, None] + moves).max(axis=0) + row
    state, path = (scores + ends).argmax(), []
    for origin in reversed(origins):
        path.append(owners[state])
        state = origin[state]
    return path[::-1]


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 2))
def test_a_short_text_gets_the_best_path(seed, count, wrong):
    rng = np.random.default_rng(seed)
    words = random_words(rng, count)
    frames, _ = spoken(rng, words)
    text = [*words[: count // 2], *random_words(rng, wrong), *words[count // 2 + seed % 2 :]]
    owners = np.full(len(frames), -1)
    for number, (start, end) in enumerate(search(frames, text)):
        owners[start:end] = number
    assert owners.tolist() == full_search(frames, text)


def test_long_faults_of_a_text_spoil_only_their_neighbourhood():
    rng = np.random.default_rng(1)
    words = random_words(rng, 3000)
    frames, starts = spoken(rng, words)
    numbers = np.r_[30:500, 800:1200, [-1] * 400, 1200:2000, [-1] * 100, 2100:2950]
    spans = search(frames, [words[n] if n >= 0 else random_words(rng, 1)[0] for n in numbers])
    errors = abs(spans[:, 0] - starts[numbers])[numbers >= 0]
    assert np.mean(errors <= 5) > 0.96 and np.mean(np.diff(spans[numbers < 0]) == 0) > 0.9
    assert (np.diff(spans.ravel()) >= 0).all()


def test_no_frames_no_words_and_a_word_without_states():
    rng = np.random.default_rng(2)
    first, second = random_words(rng, 2)
    frames, _ = spoken(rng, [first, second])
    assert not search(frames[:0], [first]).any() and search(frames, []).shape == (0, 2)
    spans = search(frames, [first, [], second])
    assert spans[1].tolist() == [spans[0, 1]] * 2 and np.array_equal(spans[::2], search(frames, [first, second]))
