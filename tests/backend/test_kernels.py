import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from kwfast.backend.kernels import KERNEL_NAMES, Kernel, gram, squared_lengths
from kwfast.errors import InputError


@pytest.mark.parametrize("name", KERNEL_NAMES)
def test_kernels_match_scikit_learn(name):
    vectors = np.random.default_rng(0).normal(size=(9, 5))
    products, squares = gram(vectors)[:4], squared_lengths(vectors)
    settings = {"degree": 2, "gamma": 0.3, "coef0": 1.5}
    expected = pairwise_kernels(vectors[:4], vectors, name, filter_params=True, **settings)
    np.testing.assert_allclose(Kernel(name, **settings).from_products(products, squares[:4], squares), expected)
    np.testing.assert_allclose(products, vectors[:4] @ vectors.T)


@pytest.mark.parametrize("setting", [{"name": "rfb"}, {"degree": 0}, {"degree": 2.5}, {"gamma": 0}, {"coef0": -1}])
def test_an_impossible_setting_is_named(setting):
    with pytest.raises(InputError, match=str(*setting.values())):
        Kernel(**setting)
