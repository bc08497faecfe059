"""For the report: how much of the speech each keyword holds, and how well it tells speakers apart."""

from collections import defaultdict

import numpy as np

from kwfast.acoustic.units import choose_keywords, phrases, token_durations, word_frames
from kwfast.api.frame_shares import frame_shares
from kwfast.api.model import Model
from kwfast.evaluation.report import KeywordRow
from kwfast.pipeline.sampling import spread
from kwfast.pipeline.scoring import enrol
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.pipeline.training import Prepared
from kwfast.pipeline.trial_lists import TrialList, key_of
from kwfast.scoring.trials import fair_trials

_MODELS = 32  # each is explained on one target and one non-target trial


def keyword_rows(prepared: Prepared, model: Model) -> list[KeywordRow]:
    if not (own := list(dict.fromkeys(word for words in model.keywords.values() for word in words))):
        return []
    durations = token_durations(prepared.background.transcripts, own)
    keywords = choose_keywords(durations, own, len(own), 1)
    trials = next(trials for trials in prepared.lists if len(trials.tests))
    total, worth = sum(map(sum, durations.values())) or 1, _worth(prepared.store, model, trials, keywords)
    return [KeywordRow(word, len(durations[word]), sum(durations[word]) / total, worth.get(word)) for word in keywords]


def _worth(store: StatisticsStore, model: Model, trials: TrialList, keywords: list[str]) -> dict[str, float]:
    """Each keyword's mean share in a sample of target trials, less that in non-target trials."""
    is_target, rng = key_of([trials]).is_target, np.random.default_rng(0)
    numbers, chosen = {sides[0]: number for number, sides in enumerate(trials.models)}, {}
    for number in (numbers[item] for item in spread(numbers, _MODELS)):
        kinds = [trials.tests[(trials.targets == number) & kind] for kind in (is_target, ~is_target)]
        if all(map(len, kinds)):
            chosen[trials.models[number]] = [trials.sides[rng.choice(tests)] for tests in kinds]
    if not chosen:
        return {}
    enrolments, worth = enrol(store, model, list(chosen)), defaultdict[str, float](float)
    for member, tests in enumerate(chosen.values()):
        for test, sign in zip(tests, (1, -1), strict=True):
            # Of a test with several talkers, the main one comes first.
            trial = next(fair_trials(model, enrolments, store.read([test]), np.array([member]), np.zeros(1, np.intp)))
            if (words := (utterance := trial.tests.utterance(0)).words) is not None:
                shares = frame_shares(model, model.calibration, trial, trial.score(model), utterance)
                spans = word_frames(words, len(shares))
                for phrase, first, last in phrases(words, dict.fromkeys(keywords, 0)):
                    worth[phrase] += sign * np.nansum(shares[spans[first, 0] : spans[last, 1]]) / len(chosen)
    return worth
