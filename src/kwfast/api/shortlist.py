"""The quick pass over a long watch-list, which finds the few speakers who are worth scoring exactly."""

import numpy as np

from kwfast.api.model import Model
from kwfast.api.roster import Summaries
from kwfast.calibration.fusers import for_fusion, fuse
from kwfast.extractors.statistics import Statistics
from kwfast.scoring.summaries import RoughTrials
from kwfast.store.ragged import take

_CALIBRATED = 2048  # speakers, since quality measures can lift one far above their rank by raw score
_UNSCORED = -1e6
_SAMPLED = 64  # one score in so many gives the level that about that many reach


def shortlist(
    model: Model, listed: Summaries, test: Statistics, recordings: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ids of the `count` likeliest speakers for one side, the best first, and their rough llrs before the bound."""
    _, *others = model.front_ends.each_talker(test.utterance(0))
    talkers = [test, *(Statistics.of([other], model.extractors) for other in others)]
    tries = [RoughTrials(model, talker, [recordings]) for talker in talkers]
    columns, wanted = listed.columns, max(_CALIBRATED, 2 * count)
    if len(listed) > 8 * wanted and (scorer := _leading_scorer(model)):
        places = np.unique(np.concatenate([_highest(each.scores(scorer, columns), wanted) for each in tries]))
        places = places if len(places) >= count else np.union1d(places, listed.is_listed.nonzero()[0][:count])
        columns = take(columns, places)
    else:
        places = np.arange(len(listed.ids))
    calibration, llr = model.calibration, np.full(len(places), _UNSCORED)
    for raw in (each.raw(columns) for each in tries):
        trials = for_fusion(raw, calibration.columns(raw), "llr")
        llr = np.fmax(llr, fuse(calibration.fusers["llr"], trials, calibration.speakers)[0])
    order = np.argsort(-llr, kind="stable")
    best = order[listed.is_listed[places[order]]][:count]
    return listed.ids[places[best]], llr[best]


def _leading_scorer(model: Model) -> str | None:
    """Of the system that weighs most in the fusion that takes any recording."""
    calibration = model.calibration
    fuser = calibration.fusers["llr"][-1]
    systems = [fuser.systems[number] for number in np.argsort(-fuser.fusion.pooled[:-1])]
    return next((calibration.scorers[name] for name in systems if name not in calibration.combiners), None)


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of about so many of the highest (n, 1) scores. A sample spares sorting them all."""
    sample = np.sort(np.nan_to_num(scores[::_SAMPLED, 0], nan=-np.inf))
    places = np.flatnonzero(scores[:, 0] >= sample[-count // _SAMPLED])
    return places if len(places) <= 2 * count else places[np.argpartition(scores[places, 0], -count)[-count:]]
