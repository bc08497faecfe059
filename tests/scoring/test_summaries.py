import numpy as np
import pytest

from kwfast._ext.quantised import products
from kwfast.acoustic.threads import INSTRUCTION_SETS
from kwfast.scoring.summaries import quantised


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@pytest.mark.parametrize(("rows", "width"), [(0, 64), (1, 1), (37, 192), (5, 1000)])
def test_products_of_quantised_rows(instruction_set, rows, width, monkeypatch):
    monkeypatch.setenv("KWFAST_INSTRUCTION_SET", instruction_set)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows + 1, width)).astype(np.float32)
    codes, scales = (each[:rows] for each in quantised(values))
    query = rng.normal(size=codes.shape[1:])
    found = products(codes, scales, query, 2)
    np.testing.assert_allclose(found, np.einsum("nbk,nb,bk->n", codes, scales, query), atol=1e-4)
    np.testing.assert_allclose(found, values[:rows] @ query.ravel()[:width], atol=0.03 * width**0.5)
    with pytest.raises(ValueError, match="differ in shape"):
        products(codes, scales, query[:, :32], 1)
