import sys
from difflib import SequenceMatcher
from importlib.util import find_spec
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.asr.whisper import Whisper, is_stuck, monotonic_starts, token_words
from kwfast.cli.transcribe import transcribe
from kwfast.corpus.reading import read_corpus
from kwfast.errors import InputError, KwfastError


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 8))
def test_the_alignment_is_the_best_of_all(seed, rows, steps):
    affinity = np.random.default_rng(seed).normal(size=(rows, steps))

    def total(starts):
        return sum(affinity[row, start:end].sum() for row, (start, end) in enumerate(pairwise([*starts, steps])))

    every = [(0, *later) for later in combinations_with_replacement(range(steps + 1), rows - 1)]
    assert tuple(monotonic_starts(affinity)) == max(every, key=total)


@pytest.mark.parametrize(
    ("tokens", "stuck"),
    [
        ([9] + [1] * 24, True),
        ([9] + [1, 2, 3] * 8, True),
        ([*range(40)] * 3, True),
        ([1] * 23, False),
        ([*range(40)] * 2, False),
        ([1] * 30 + [2], False),
        ([], False),
    ],
)
def test_loops_are_told_from_repetition(tokens, stuck):
    assert is_stuck(tokens) == stuck


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ([b' "', b"Uh", b"-", b"huh", b",", b" don", b"'t", b"."], [("Uh-huh", 1, 4), ("don't", 5, 7)]),
        ([b"caf", b"\xc3", b"\xa9", b" -", b" 3", b".", b"5"], [("café", 0, 3), ("3.5", 4, 7)]),
        ([b"\xe4\xbd", b"\xa0", "好".encode(), "。".encode()], [("你", 0, 2), ("好", 2, 3)]),
    ],
)
def test_tokens_join_into_words(pieces, words):
    def decode(tokens):
        return b"".join(pieces[token] for token in tokens).decode(errors="replace")

    assert token_words(list(range(len(pieces))), decode) == words


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(KwfastError, match=r"pip install 'kwfast\[transcribe\]'"):
        Whisper("openai/whisper-tiny")


@pytest.mark.skipif(not (find_spec("torch") and find_spec("transformers")), reason="needs the transcribe extra")
def test_a_real_model_finds_the_words_of_a_forced_alignment(shared, tmp_path, capsys):
    from transformers import AutoConfig

    try:
        AutoConfig.from_pretrained("openai/whisper-tiny")
    except OSError:
        pytest.skip("the model is not cached, and the hub is out of reach")
    aligned = read_corpus(shared / "libri-sides").select("background")[0].side
    (tmp_path / "sides.tsv").write_text(f"side\taudio\tspeaker\tset\tend\none\t{aligned.path}\tx\tbackground\t10\n")
    with pytest.raises(InputError, match="cannot be loaded as a Whisper model"):
        transcribe(tmp_path, model=str(tmp_path))
    with pytest.raises(InputError, match="did you mean 'en'"):
        transcribe(tmp_path, model="openai/whisper-tiny", language="eng")
    transcribe(tmp_path, model="openai/whisper-tiny")
    assert "Added" in capsys.readouterr().out

    found, said = read_corpus(tmp_path).entries["one"].side.read_words(10), aligned.read_words(aligned.duration())
    blocks = SequenceMatcher(None, found.text, said.text).get_matching_blocks()
    ours, theirs = np.array([(a + step, b + step) for a, b, size in blocks for step in range(size)]).T
    assert len(ours) > 0.8 * np.count_nonzero(said.end < 10)
    assert np.median(np.abs([found.start[ours] - said.start[theirs], found.end[ours] - said.end[theirs]])) < 0.15
