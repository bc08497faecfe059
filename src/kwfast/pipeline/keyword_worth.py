"""For the report: how much of the speech each keyword holds, and how well it tells speakers apart."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kwfast.acoustic.units import choose_keywords, phrases, token_durations
from kwfast.casework.evidence import explain
from kwfast.casework.model import Model
from kwfast.evaluation.report import KeywordRow
from kwfast.pipeline.measurements import Measurements
from kwfast.pipeline.sampling import Item, spread
from kwfast.pipeline.scoring import samples_of
from kwfast.pipeline.trial_lists import TrialList, label
from kwfast.systems.comparison import cases

_FEWEST_ROWS = 20  # frequent words make up the number
_MOST_SIDES = 5000
_MODELS = 32  # each is explained on one target and one non-target trial


def keyword_rows(
    measured: Measurements, model: Model, background: Sequence[Item], trials: TrialList
) -> list[KeywordRow]:
    own = list(dict.fromkeys(word for words in model.keywords.values() for word in words))
    transcripts = (item.entry.side.read_words(1e9) for item in measured.usable(background[:_MOST_SIDES]))
    durations = token_durations([words for words in transcripts if words], own)
    keywords = choose_keywords(durations, own, max(len(own), _FEWEST_ROWS), 1)
    if not keywords:
        return []
    total, worth = sum(map(sum, durations.values())), _worth(measured, model, trials, keywords)
    return [
        KeywordRow(word, len(durations[word]), sum(durations[word]) / (total or 1), worth.get(word))
        for word in keywords
    ]


def _worth(measured: Measurements, model: Model, trials: TrialList, keywords: list[str]) -> dict[str, float]:
    """Each keyword's mean share in a sample of target trials, less that in non-target trials."""
    engine, is_target, rng = model.engine, label([trials]).is_target, np.random.default_rng(0)
    numbers = {sides[0]: number for number, sides in enumerate(trials.models)}
    chosen = {}
    for number in (numbers[item] for item in spread(numbers, _MODELS)):
        kinds = [trials.tests[(trials.targets == number) & kind] for kind in (is_target, ~is_target)]
        if all(map(len, kinds)):
            chosen[number] = [trials.sides[rng.choice(tests)] for tests in kinds]
    if not chosen:
        return {}
    enrolments = engine.enrol(samples_of(measured, engine, [trials.models[number] for number in chosen]))

    def differences(member: int) -> dict[str, float]:
        shares: dict[str, float] = {}
        heard = measured.heard(list(chosen.values())[member])
        for test, sign in enumerate((1, -1)):
            (case,) = cases(engine, model.parts, enrolments, heard.one(test), np.array([member]), np.zeros(1, np.intp))
            if (words := case.heard.recording(0).words) is not None:
                evidence = explain(engine, model.calibration, case, case.compare(engine)).words
                for phrase, first, last in phrases(words, dict.fromkeys(keywords, 0)):
                    shares[phrase] = shares.get(phrase, 0) + sign * sum(
                        word.share for word in evidence[first : last + 1]
                    )
        return shares

    totals: Counter[str] = Counter()
    for shares in map(differences, range(len(chosen))):
        totals.update(shares)
    return {word: total / len(chosen) for word, total in totals.items()}
