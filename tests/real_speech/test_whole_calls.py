"""Simulated calls of real dev speakers, with the default recipe."""

import math
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import soundfile

import kwfast
from kwfast import InputError, Side
from kwfast.segmentation.turns import by_talker
from tests.jobs import scores
from tests.scenes import RATE, conversation, level, melody, owner_of, ringing


def side(samples, **options):
    return Side(samples, rate=RATE, **options)


@pytest.fixture(scope="module")
def people(voices):
    """Two sides of one session, for six men and six women in turn."""
    by_gender = [[own for own in voices.values() if own[0].information["gender"] == each][:6] for each in "mf"]
    chosen = [own for pair in zip(*by_gender, strict=True) for own in pair]
    return [[level(each.read_audio()[0][: 30 * RATE]) for each in own[:2]] for own in chosen]


def test_ringing_and_music_are_left_out(model, people):
    for known, test in people[:4]:
        plain = model.verify(side(known), side(test))
        held = model.verify(side(np.hstack([melody(15), known])), side(np.hstack([ringing(9), test, melody(15, 1)])))
        assert held.test_seconds == pytest.approx(plain.test_seconds, abs=2)
        assert held.enrolled_seconds == pytest.approx(plain.enrolled_seconds, abs=2)
        assert held.llr == pytest.approx(plain.llr, abs=1) and held.llr > 2


def test_music_alone_is_no_evidence(model):
    assert model.verify(side(melody(20)), side(melody(20, 1))).reason == "not_speech"


def test_one_talker_is_seldom_split(model, voices):
    counts = [len({talker for talker, _, _ in model.talkers(each)}) for own in voices.values() for each in own]
    assert min(counts) == 1 and np.mean(np.array(counts) > 1) <= 0.02


def test_either_talker_is_found_in_a_test_and_a_stranger_is_not(model, people):
    found, strangers = [], []
    for man, woman, stranger in zip(people[::2], people[1::2], people[2::2], strict=False):
        call, owners = conversation([man[1], woman[1]], [5, 3])
        strangers.append(model.verify(side(stranger[0]), side(call)).llr)
        for number, person in enumerate((man, woman)):
            result = model.verify(side(person[0]), side(call))
            assert sum(each.share for each in result.timeline) == pytest.approx(result.llr, abs=1e-3)
            assert ("2 talkers" in " ".join(result.warnings)) == bool(result.talker)
            owner, purity = owner_of(result.talker, owners) if result.talker else (None, 0)
            found.append(result.llr > 0 and owner == number and purity > 0.9)
    assert np.mean(found) >= 0.7 and max(strangers) < 1


def test_the_llr_allows_for_the_tries(model, people):
    call = conversation([people[0][1], people[1][1]], [4, 4])[0]
    among = [model.verify(side(known), side(call)) for known, _ in people]
    alone = [model.verify(side(p[0]), side(call, talker=r.talker.name)) for p, r in zip(people, among, strict=True)]
    assert [each.scores for each in among] == [each.scores for each in alone]
    costs = [one.llr - both.llr for one, both in zip(alone, among, strict=True)]
    assert min(costs) >= 0 and 0.3 < max(costs) < 2 * math.log(2)


def test_an_enrolment_takes_the_dominant_or_the_common_talker_and_is_otherwise_refused(model, people):
    man, woman = people[:2]

    def accepted(known):
        results = [model.verify(known, side(person[1][20 * RATE :])) for person in (man, woman)]
        return [result.llr > 0 for result in results], " ".join(results[0].warnings)

    mostly_his, even = (conversation([man[0], woman[0]], seconds)[0] for seconds in ([7, 3], [5, 5]))
    who, said = accepted(side(mostly_his))
    assert who == [True, False] and "talker 1 was used" in said
    assert accepted([side(mostly_his), side(woman[1][: 20 * RATE])])[0] == [False, True]
    assert accepted(side(mostly_his, talker=2)) == ([False, True], "")
    with pytest.raises(InputError, match=r"(?s)several talkers.*talker 2 \(\d+ s: 0:0\d-0:\d\d.*talker=1"):
        model.enroll(side(even))
    with pytest.raises(InputError, match="has no talker 3"):
        model.enroll(side(even, talker=3))


def test_recordings_of_different_people_are_refused(model, people, tmp_path):
    man, woman = people[:2]
    with pytest.raises(InputError, match="not all of one person"):
        model.enroll([side(man[0]), side(woman[0])])
    assert model.verify([side(man[0], talker="all"), side(woman[0], talker="all")], side(man[1])).usable
    callers = kwfast.WatchList(tmp_path / "list.h5", model)
    callers.enroll("him", side(man[0]))
    with pytest.raises(InputError, match="those enrolled before"):
        callers.enroll("him", side(woman[0]), existing="add")
    callers.enroll("him", side(man[1]), existing="add")
    assert len(callers.sources("him")) == 2


def test_an_agent_in_both_calls_is_not_evidence(model, people):
    *callers, agent = people[1::2]
    known = [model.enroll(side(conversation([own[0], agent[0]], [6, 3])[0])) for own in callers]
    tests = [side(conversation([own[1], agent[1]], [6, 3])[0]) for own in callers]
    llrs = np.array([[model.verify(speaker, test).llr for test in tests] for speaker in known])
    assert np.median(llrs.diagonal()) > 2 and llrs[~np.eye(len(callers), dtype=bool)].max() < math.log(9.9)


def test_a_list_is_searched_for_a_call_whose_second_talker_is_among_the_impostors(model, corpus, people, tmp_path):
    callers = kwfast.WatchList(tmp_path / "list.db", model)
    callers.enroll_many({str(number): Side(own[0], rate=RATE) for number, own in enumerate(people)})
    for entry in corpus.select("background")[:60:10]:
        call = Side(conversation([people[0][1], entry.side.read_audio()[0]], [5, 2.5])[0], rate=RATE)
        found = dict(callers.identify(call, top=len(people)).candidates)
        assert found == pytest.approx({name: callers.verify(name, call).llr for name in found}, abs=1e-3)


def test_score_verify_and_identify_agree(model, people, tmp_path):
    man, woman, other = people[:3]
    calls = {
        "him": man[0],
        "her again": woman[0],
        "her": woman[1][: 15 * RATE],
        "mostly-him": conversation([man[0], woman[0]], [7, 3])[0],
        "even": conversation([man[0], woman[0]], [5, 5])[0],
        "test": conversation([other[1], woman[1][15 * RATE :]], [5, 3])[0],
    }
    for name, samples in calls.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE)
    sides = {name: Side(tmp_path / f"{name}.wav") for name in calls}
    good = {"alone": ("her",), "dominant": ("mostly-him",), "common": ("mostly-him", "her")}
    models = good | {"unclear": ("even",), "mixed": ("him", "her again")}
    trials = pl.DataFrame({"model": list(models), "side": "test", "is_target": [True, False, True, True, True]})
    entries = [kwfast.Entry(name, each, "", "eval") for name, each in sides.items()]
    corpus = kwfast.Corpus(entries, conditions={"calls": {"eval": kwfast.Protocol(models, trials)}})
    metrics = kwfast.score(model, corpus, tmp_path / "out")["conditions"]["calls"]["eval"]
    assert {code: each["trials"] for code, each in metrics["unusable"].items()} == {
        "several_talkers": 1,
        "different_people": 1,
    }
    scored = dict(scores(tmp_path / "out", "calls.eval").select("model", "llr").rows())
    callers = kwfast.WatchList(tmp_path / "list.h5", model)
    callers.enroll_many({name: [sides[each] for each in own] for name, own in good.items()})
    found = callers.identify(sides["test"])
    for name in good:
        listed, enrolled = callers.verify(name, sides["test"]).llr, [sides[each] for each in good[name]]
        assert model.verify(enrolled, sides["test"]).llr == pytest.approx(scored[name], abs=1e-3)
        assert listed == pytest.approx(scored[name], abs=0.01)  # a list rounds its voiceprints
        assert dict(found.candidates)[name] == pytest.approx(listed, abs=1e-3)
    assert scored["common"] > 0 > scored["dominant"] and scored["mixed"] == 0 and found.talker.name == "2"


def test_a_list_puts_names_to_the_talkers(model, people, tmp_path):
    callers = kwfast.WatchList(tmp_path / "list.h5", model)
    callers.enroll_many({name: side(people[number][0]) for number, name in enumerate(["him", "her"])})
    call, owners = conversation([people[0][1], people[1][1], people[3][1]], [4, 6, 5])
    turns = callers.talkers(side(call), false_alarm_rate=0.1)
    assert [turn[1:] for turn in turns] == [turn[1:] for turn in model.talkers(side(call))]
    assert all(first.start < first.end <= second.start for first, second in pairwise(turns))
    named = {talker.name: owner_of(talker, owners)[0] for talker in by_talker(turns)}
    assert named == {"her": 1, "2": 2, "him": 0}
