"""One simulated corpus in six forms gives one set of scores."""

import numpy as np
import pytest

import kwfast
from kwfast.corpus.reading import read_corpus
from kwfast.formats.scores import read_scores
from tests.corpus.rewriting import FORMS, enrolled_on, original_id

RECIPE = {
    "frontends": {"plain": {}},
    "units": {"words": {"kind": "keywords", "frontends": ["plain"], "keyword_count": 6, "gaussians": 1}},
    "systems": {"keywords": {"units": ["words"]}},
}


def scores_of(corpus, out):
    """The llr and the system's score of every trial, by condition, enrolled sides and tested side."""
    kwfast.run(corpus, out, RECIPE, n_threads=1)
    found = {}
    for name, protocols in read_corpus(corpus).conditions.items():
        for set_name, protocol in protocols.items():
            models, table = enrolled_on(protocol), read_scores(out / "scores" / f"{name}.{set_name}.tsv")
            rows = table.select("model", "side", "llr", "keywords").iter_rows()
            found |= {(name, models[model], original_id(side)): scores for model, side, *scores in rows}
    return found


@pytest.fixture(scope="module")
def expected(original, tmp_path_factory):
    scores = scores_of(original, tmp_path_factory.mktemp("scores"))
    assert len({llr for llr, _ in scores.values()}) > len(scores) / 2
    return scores


@pytest.mark.parametrize("form", FORMS)
def test_same_scores(expected, prepared_from, tmp_path, form):
    found = scores_of(prepared_from(form), tmp_path)
    assert found.keys() == expected.keys()
    ours, theirs = (np.array([scores[trial] for trial in expected], float) for scores in (found, expected))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)
