"""Ways in which a user's own calibration data or background can mislead a model."""

import math
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from msgspec import structs

import kwfast
from kwfast.evaluation.metrics import measure
from tests.jobs import remade, scores

THRESHOLD = math.log(9.9)


def sessions_apart(sides, first=None, second=None):
    """Two sides from different sessions, of these channel types if given."""
    for one, other in product(sides, sides):
        kinds = one.information["channel_type"], other.information["channel_type"]
        if one.information["session"] != other.information["session"] and (not first or kinds == (first, second)):
            return one, other
    return None


def bare(side, **information):
    """Its first 20 s, with no words and with only this side information."""
    return kwfast.Side(side.read_audio()[0][:160_000], rate=8000, **information)


def all_against_all(model, pairs, folder):
    """The llrs of the target trials and of the others."""
    callers = kwfast.WatchList(folder / f"{model.identity}.h5", model)
    callers.enroll_many({str(number): enrolled for number, (enrolled, _) in enumerate(pairs)}, existing="replace")
    answers = callers.identify([test for _, test in pairs], top=len(pairs))
    llrs = np.array([[dict(answer.candidates)[str(number)] for number in range(len(pairs))] for answer in answers])
    return llrs.diagonal(), llrs[~np.eye(len(pairs), dtype=bool)]


def cllr(targets, others):
    return measure(np.concatenate([targets, others]), np.arange(len(targets) + len(others)) < len(targets)).cllr


def test_interviews_against_calls_validate_and_hold_without_channel_types(model, voices, tmp_path):
    pairs = {name: pair for name, sides in voices.items() if (pair := sessions_apart(sides, "mic", "tel"))}
    entries = [
        kwfast.Entry(f"{name}-{kind}", bare(side, channel_type=kind), name, "dev")
        for name, pair in pairs.items()
        for kind, side in zip(("mic", "tel"), pair, strict=True)
    ]
    trials = pl.DataFrame(
        [(a, f"{b}-tel", a == b) for a, b in product(pairs, pairs)], ["model", "side", "is_target"], orient="row"
    )
    protocol = kwfast.Protocol({name: (f"{name}-mic",) for name in pairs}, trials)
    refitted = kwfast.calibrate(model, kwfast.Corpus(entries, conditions={"case": {"dev": protocol}}), tmp_path)
    assert scores(tmp_path, "case.dev").select("model", "side").equals(trials.select("model", "side"))

    typed = [(bare(mic, channel_type="mic"), bare(tel, channel_type="tel")) for mic, tel in pairs.values()]
    with_types = cllr(*all_against_all(refitted, typed, tmp_path))
    without = cllr(*all_against_all(refitted, [(bare(mic), bare(tel)) for mic, tel in pairs.values()], tmp_path))
    assert without < with_types + 0.05 < 0.85


@pytest.mark.parametrize("known_by", ["session", "recording"])
def test_halves_of_one_call_do_not_make_it_reject_true_speakers(model, voices, tmp_path, known_by):
    def half(name, side, start):
        own = kwfast.Side(side.path, start=start, end=start + 12)
        own = kwfast.Side(own.read_audio()[0], rate=8000, session=name) if known_by == "session" else own
        return kwfast.Entry(f"{name}-{start}", own, name)

    entries = [half(name, sides[0], start) for name, sides in list(voices.items())[:14] for start in (0, 12)]
    refitted = kwfast.calibrate(model, kwfast.Corpus(entries), tmp_path)
    pairs = [tuple(map(bare, sessions_apart(sides))) for sides in list(voices.values())[14:]]
    targets, others = all_against_all(refitted, pairs, tmp_path)
    assert targets.min() > -THRESHOLD and cllr(targets, others) < 0.9
    assert "several sessions" in refitted.verify(*pairs[0]).warnings[-1]


def test_a_callers_other_calls_in_the_background_cost_little_evidence(model, folder, corpus, voices, tmp_path):
    callers = {name: sides for name, sides in list(voices.items())[::3] if len(sides) > 3}
    pairs = [sessions_apart(sides) for sides in callers.values()]
    held_back = {side for pair in pairs for side in pair}
    entries = [
        replace(entry, speaker=f"alias of {entry.speaker}", set="background") if entry.speaker in callers else entry
        for entry in corpus.select()
        if entry.side not in held_back
    ]
    shutil.copytree(folder / "cache", tmp_path / "cache")
    aware = kwfast.train(kwfast.Corpus(entries, corpus.lexicon), work=tmp_path)
    scorers = {
        name: replace(scorer, system=structs.replace(scorer.system, leave_out_own_voice=False))
        for name, scorer in aware.scorers.items()
    }
    absent, left_out, left_in = (
        np.mean([each.verify(*pair).scores["hmm_supervector"] for pair in pairs])
        for each in (model, aware, replace(aware, scorers=scorers))
    )
    assert left_in < 0.8 * absent < left_out


def test_another_language_is_out_of_range(model, voices):
    enrolled, test = sessions_apart(next(iter(voices.values())))
    assert model.verify(enrolled, test).usable
    result = model.verify(enrolled, remade(test, language="fr"))
    assert (result.usable, result.reason, result.llr) == (False, "other_language", 0)
