from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast._ext.series import best_labels
from kwfast.segmentation.clustering import Clustering
from kwfast.segmentation.turns import Turns, ranked


@given(st.integers(0, 2**32 - 1), st.integers(1, 6), st.integers(1, 3), st.floats(0, 3))
def test_best_labels_match_an_exhaustive_search(seed, steps, count, penalty):
    fits = np.random.default_rng(seed).normal(size=(steps, count)).astype(np.float32)

    def worth(path):
        return fits[np.arange(steps), path].sum() - penalty * np.count_nonzero(np.diff(path))

    best = max(worth(list(path)) for path in product(range(count), repeat=steps))
    assert worth(best_labels(fits, penalty)) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("talkers", [1, 2, 3, 4])
def test_simulated_talkers_are_counted_and_followed(talkers):
    rng = np.random.default_rng(talkers)
    truth = np.repeat(np.tile(np.arange(talkers), 4), rng.integers(8, 25, 4 * talkers))
    vectors = (1.2 * rng.normal(size=(talkers, 20))[truth] + rng.normal(size=(len(truth), 20))).astype(np.float32)
    labels = Clustering(vectors, np.zeros(len(truth))).labels()
    assert labels.max() + 1 == talkers
    assert np.mean((labels[:, None] == labels) == (truth[:, None] == truth)) > 0.98


def test_a_long_silence_neither_makes_a_main_talker_nor_is_a_turn():
    labels = ranked(np.repeat(np.array([1, -1, 2, 0, 1], np.int8), [200, 3000, 900, 500, 100]))
    first, second = Turns(labels).talkers(start=10)
    assert first == ("1", 9.0, [(42.0, 51.0)])
    assert second == ("2", 3.0, [(10.0, 12.0), (56.0, 57.0)])
    assert Turns(labels, 2).mask.sum() == 3300
