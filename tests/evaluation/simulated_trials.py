"""Simulated trials in which speakers differ, so that the trials of one speaker are not independent."""

import numpy as np
import polars as pl


def simulated_trials(seed=0, *, speakers=30, sides=6, systems=0):
    """Every side against every other of its gender. `llr` is N(±2, 2²) over all speakers, and so calibrated."""
    rng = np.random.default_rng(seed)
    owner = np.repeat(np.arange(speakers), sides)
    model, test = np.nonzero((owner[:, None] % 2 == owner % 2) & ~np.eye(len(owner), dtype=bool))
    is_target = owner[model] == owner[test]
    steadiness, appeal = rng.normal(size=(2, speakers))
    by_speaker = np.where(is_target, steadiness[owner[model]], (appeal[owner[model]] + appeal[owner[test]]) / 2**0.5)
    llr = np.where(is_target, 2, -2) + by_speaker + 3**0.5 * rng.normal(size=len(model))
    names = np.array([f"speaker{number}" for number in range(speakers)])
    return pl.DataFrame(
        {
            "model": pl.Series(model).cast(str),
            "side": pl.Series(test).cast(str),
            "is_target": is_target,
            "model_speaker": pl.Series(names).gather(owner[model]),
            "test_speaker": pl.Series(names).gather(owner[test]),
            "gender": pl.Series(["f", "m"]).gather(owner[model] % 2),
            "channel": pl.Series(["tel-tel", "tel-mic", "mic-mic"]).gather((model % 3 == 0) * 1 + (test % 3 == 0)),
            "llr": llr,
            **{f"system{number}": llr + rng.normal(0, 1 + number / 2, len(llr)) for number in range(systems)},
        }
    )
