"""One simulated corpus in six forms is one corpus."""

import numpy as np
import pytest

from kwfast.corpus.checks import check_corpus
from kwfast.corpus.reading import read_corpus
from tests.corpus.rewriting import FORMS, enrolled_on, original_id


def trials_of(corpus):
    found = {}
    for name, protocols in corpus.conditions.items():
        for set_name, protocol in protocols.items():
            models, rows = enrolled_on(protocol), protocol.trials[:, :3].iter_rows()
            found[name, set_name] = {(models[model], original_id(side), label) for model, side, label in rows}
    return found


def speakers_of(corpus):
    entries = corpus.entries.values()
    return {frozenset(original_id(each.id) for each in entries if each.speaker == entry.speaker) for entry in entries}


@pytest.mark.parametrize("form", FORMS)
def test_same_sides_samples_words_and_trials(original, prepared_from, form):
    expected = read_corpus(original)
    found, problems = check_corpus(prepared_from(form))
    assert problems == []
    assert list(map(original_id, found.entries)) == list(expected.entries)
    for ours, theirs in zip(found.entries.values(), expected.entries.values(), strict=True):
        assert (ours.set, ours.side.information) == (theirs.set, theirs.side.information)
        (samples, rate), (true_samples, true_rate) = ours.side.read_audio(), theirs.side.read_audio()
        assert rate == true_rate
        assert np.array_equal(samples, true_samples)
        words, true_words = (entry.side.read_words(len(samples) / rate) for entry in (ours, theirs))
        assert words.text == true_words.text != ()
        for field in ("start", "end", "follows"):
            assert np.array_equal(getattr(words, field), getattr(true_words, field))
    assert speakers_of(found) == speakers_of(expected)
    assert trials_of(found) == trials_of(expected)
    assert len(trials_of(found)) == 4
    assert found.lexicon == expected.lexicon
