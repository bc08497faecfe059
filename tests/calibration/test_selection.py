import numpy as np

from kwfast.calibration.key import Key
from kwfast.calibration.selection import helpful_systems


def test_only_systems_that_add_something_are_kept():
    rng = np.random.default_rng(0)
    speakers = np.tile(np.indices((30, 30)).reshape(2, -1).T, (20, 1))
    is_target = speakers[:, 0] == speakers[:, 1]
    never = np.zeros_like(is_target)
    key = Key(is_target, speakers, never.astype(int), whole=~never, damaged=never, same_session=never)

    def simulated(separation):
        return separation * is_target + rng.normal(size=len(is_target))

    required, independent = simulated(3), simulated(2)
    optional = {
        "noise": simulated(0),
        "a noisy copy": required + simulated(0),
        "independent": independent,
        "the same, with gaps": np.where(rng.random(len(is_target)) < 0.5, np.nan, independent),
    }
    assert helpful_systems({"required": required} | optional, list(optional), key) == ["independent"]
