"""The quick pass over a long watch-list, which finds the few speakers who are worth scoring exactly."""

from functools import reduce

import numpy as np

from kwfast.api.model import Model
from kwfast.api.roster import Summaries, leading_scorer
from kwfast.calibration.fusers import for_fusion, fuse
from kwfast.extractors.statistics import Statistics
from kwfast.scoring.summaries import RoughTrials

_CALIBRATED = 1024  # speakers, since quality measures can lift one far above their rank by raw score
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
    if len(listed) > 8 * wanted and (scorer := leading_scorer(model)):
        places = reduce(np.union1d, (_highest(each.coarse_scores(scorer, columns), wanted) for each in tries))
        places = places if len(places) >= count else np.union1d(places, listed.is_listed.nonzero()[0][:count])
        columns = {name: each.take(places, axis=0) for name, each in columns.items() if not name.startswith("coarse")}
    else:
        places = np.arange(len(listed.ids))
    calibration, llr = model.calibration, np.full(len(places), _UNSCORED)
    for raw in (each.raw(columns) for each in tries):
        trials = for_fusion(raw, calibration.columns(raw), "llr")
        llr = np.fmax(llr, fuse(calibration.fusers["llr"], trials, calibration.speakers)[0])
    order = np.argsort(-llr, kind="stable")
    best = order[listed.is_listed[places[order]]][:count]
    return listed.ids[places[best]], llr[best]


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of about so many of the highest scores. A sample spares sorting them all."""
    places = np.flatnonzero(scores >= -np.partition(-scores[::_SAMPLED], count // _SAMPLED)[count // _SAMPLED])
    if len(places) < count // 2:  # the sample was unlucky, or few have a score
        places = np.flatnonzero(~np.isnan(scores))
    return places if len(places) <= 2 * count else places[np.argpartition(scores[places], -count)[-count:]]
