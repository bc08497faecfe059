import numpy as np
import pytest

from kwfast.backend.outliers import Outliers


@pytest.mark.parametrize("share", [0, 0.05])
def test_recovers_a_known_share_gain_and_shift(share):
    rng, is_target = np.random.default_rng(0), np.arange(200_000) < 100_000
    sounds_like_target = is_target & (rng.random(len(is_target)) >= share)
    llr = rng.normal(np.where(sounds_like_target, 8, -8), 4)  # calibrated, but for the outliers
    found = Outliers.fit((llr - 1) / 2, is_target, np.full(len(llr), 1 / len(llr)), speakers=10_000)
    assert (found.gain, found.shift) == pytest.approx((2, 1), abs=0.1)
    assert found.share == pytest.approx(share, abs=0.004)
    assert found.apply(np.array([-1e3])) == pytest.approx(np.log(found.share))
