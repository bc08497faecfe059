import numpy as np
import pytest

import kwfast
from kwfast.extractors.external import External
from tests.jobs import after
from tests.released.cases import CASES, PARTS


def test_a_function_is_given_only_what_a_mask_keeps(default_model, simulated_sides):
    def describe(side):
        samples, rate = side.read_audio()
        return [len(samples) / rate, samples[-1], len(side.read_words(99)), side.read_words(99).start[0]]

    side = simulated_sides["eval00-0"]
    whole = default_model.front_ends.utterance(side)
    later = whole.masked(np.arange(len(whole.speech)) >= 300)
    found = External("own", np.zeros(4)).with_part(describe).extract(later)["vector"]
    starts = whole.words.start[whole.words.start >= 3]
    assert found == pytest.approx([side.duration() - 3, side.read_audio()[0][-1], len(starts), starts[0] - 3], abs=1e-5)


def test_a_function_that_looks_vectors_up_gives_none_for_an_excerpt(default_model, simulated_sides):
    extractor = External("own", np.zeros(1)).with_part(lambda side: [len(side.path.stem)])
    whole = default_model.front_ends.utterance(simulated_sides["eval00-0"])
    assert extractor.extract(whole)["present"] and not extractor.extract(whole.excerpt(2))["present"]


def test_a_shared_greeting_is_cut_and_the_rest_is_scored(simulated_corpus, simulated_sides):
    model = kwfast.train(simulated_corpus, CASES["external"], parts=PARTS["external"])
    greeting, _ = simulated_sides["dev02-0"].read_audio()
    enrolled, test = after(greeting, simulated_sides["eval00-0"]), simulated_sides["eval02-0"]
    cut, plain = (model.verify(enrolled, side).scores["spectrum"] for side in (after(greeting, test), test))
    assert cut == pytest.approx(plain, abs=0.3)
