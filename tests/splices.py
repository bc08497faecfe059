"""A stranger's speech spliced into a side, and how well a result's evidence finds it."""

import numpy as np
from sklearn.metrics import roc_auc_score

import kwfast
from tests.jobs import words_of

RATE = 8000


def spliced(own, stranger, *, every=8.0, seconds=2.0, **options):
    """A side with about so many `seconds` of the stranger's words after `every` stretch of its own; and their times."""
    sources = [(side.read_audio()[0], words_of(side)) for side in (own, stranger)]
    pieces, words, foreign, time, turn = [], [], [], 0.0, 0
    while all(spoken for _, spoken in sources):
        samples, spoken = sources[turn]
        taken = [word for word in spoken if word[2] - spoken[0][1] <= (every, seconds)[turn]] or spoken[:1]
        first, last = taken[0][1], taken[-1][2]
        pieces.append(samples[round(first * RATE) : round(last * RATE)] * 0.05 / samples.std())
        words += [(word, time + start - first, time + end - first) for word, start, end in taken]
        foreign += [(time, time + last - first)] * turn
        del spoken[: len(taken)]
        time, turn = time + len(pieces[-1]) / RATE, 1 - turn
    return kwfast.Side(np.concatenate(pieces), rate=RATE, **{"words": words, "talker": "all"} | options), foreign


def area_under_roc(evidence, foreign):
    """For telling the stranger's entries from the others by their low share."""
    labels = [any(start <= (each.start + each.end) / 2 < end for start, end in foreign) for each in evidence]
    return roc_auc_score(labels, [-each.share for each in evidence])
