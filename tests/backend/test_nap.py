import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.backend.nap import nuisance_coefficients, nuisance_directions, remove_directions
from kwfast.errors import InputError
from tests.backend.simulated import speaker_vectors


def by_svd(vectors, speakers, corank):
    vectors = vectors.astype(np.float64)
    deviations = np.vstack([vectors[speakers == s] - vectors[speakers == s].mean(axis=0) for s in np.unique(speakers)])
    _, values, directions = np.linalg.svd(deviations, full_matrices=False)
    return directions[values > 1e-8][:corank]


def through_gram(vectors, speakers, corank):
    return nuisance_coefficients(vectors @ vectors.T, speakers, corank) @ vectors


def assert_same_directions(found, expected, tolerance):
    assert found.shape == expected.shape
    np.testing.assert_allclose(np.abs(found @ expected.T), np.eye(len(expected)), atol=tolerance)


both_ways = pytest.mark.parametrize("find", [nuisance_directions, through_gram])


@both_ways
@given(sides=st.integers(1, 40), dimensions=st.sampled_from([1, 3, 20, 60, 8200]), corank=st.integers(0, 45))
def test_directions_are_the_scatters_leading_eigenvectors(find, sides, dimensions, corank):
    rng = np.random.default_rng(sides)
    vectors, speakers = rng.normal(3, size=(sides, dimensions)), rng.integers(6, size=sides)
    assert_same_directions(find(vectors, speakers, corank), by_svd(vectors, speakers, corank), 1e-7)


@both_ways
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_many_float32_sides_at_any_scale(find, scale):
    vectors, speakers = speaker_vectors(110, 11, 1150)
    expected = np.linalg.eigh(np.cov((vectors - vectors.reshape(110, 11, -1).mean(axis=1)[speakers]).T))[1].T[::-1]
    directions = find(vectors * np.float32(scale), speakers, 5)
    assert directions.dtype == np.float32
    assert_same_directions(directions, expected[:5], 1e-3)
    np.testing.assert_array_equal(directions, find(vectors * np.float32(scale), speakers, 5))


@both_ways
@pytest.mark.parametrize("sides", [60, 1300])
def test_rounding_noise_is_not_taken_for_a_direction(find, sides):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(sides, 3)) @ rng.normal(size=(3, 1200)) + 5).astype(np.float32)
    directions = find(vectors, np.arange(sides) // 10, 20)
    np.testing.assert_allclose(directions @ directions.T, np.eye(3), atol=1e-4)
    assert find(np.tile(vectors[0], (6, 1)), list("aaabbb"), 2).shape == (0, 1200)


@both_ways
def test_sides_without_a_speaker_are_left_out(find):
    vectors = np.random.default_rng(0).normal(size=(9, 12))
    speakers = np.array(["a", "", "a", "b", "", "b", "b", "", "c"])
    named = speakers != ""
    assert_same_directions(find(vectors, speakers, 9), by_svd(vectors[named], speakers[named], 9), 1e-9)


def test_a_prefix_is_a_smaller_corank():
    vectors, speakers = speaker_vectors(10, 5, 200)
    wide, narrow = nuisance_directions(vectors, speakers, 20), nuisance_directions(vectors, speakers, 4)
    np.testing.assert_allclose(wide[:4], narrow, atol=1e-4)


@pytest.mark.parametrize("corank", [0, 7])
def test_removal_is_a_projection_in_place(corank):
    rng = np.random.default_rng(0)
    vectors, directions = rng.normal(size=(530, 600)), np.linalg.qr(rng.normal(size=(600, corank)))[0].T
    expected = vectors @ (np.eye(600) - directions.T @ directions)
    remove_directions(vectors, directions)
    np.testing.assert_allclose(vectors, expected, atol=1e-12)


@both_ways
@pytest.mark.parametrize(
    ("vectors", "speakers", "corank", "message"),
    [
        (np.eye(3), "aa", 1, "one speaker for each"),
        (np.eye(3), "aab", -1, "corank"),
        (np.eye(3), "aab", 1.5, "corank"),
        (np.diag([1, np.nan, 1]), "aab", 1, "NaN"),
    ],
)
def test_bad_input_is_named(find, vectors, speakers, corank, message):
    with pytest.raises(InputError, match=message):
        find(vectors, list(speakers), corank)
