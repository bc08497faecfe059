import numpy as np

from kwfast.acoustic.units import choose_keywords, make_inventory, phrases
from kwfast.corpus.words import Words

LEXICON = {"no": ("n", "ow"), "on": ("aa", "n"), "you": ("y", "uw"), "know": ("n", "ow")}


def said(text, gap_before=()):
    text = tuple(text.split())
    starts = 0.3 * np.arange(len(text))
    return Words(text, starts, starts + 0.3, ~np.isin(np.arange(len(text)), [0, *gap_before]))


def test_the_longest_phrase_wins_and_none_spans_a_gap():
    found = list(phrases(said("you know you you know", gap_before=[4]), {"you": 0, "you know": 1}))
    assert found == [("you know", 0, 1), ("you", 2, 2), ("you", 3, 3), ("know", 4, 4)]


def test_frequent_words_take_the_places_of_rare_keywords():
    durations = {"the": [0.1] * 50, "of": [0.1] * 30, "so": [0.2] * 20, "um": [0.3] * 19}
    assert choose_keywords(durations, ["um", "so", "yeah"], 3, 20) == ["so", "the", "of"]


def test_a_keyword_has_its_own_states_and_other_words_share_their_phones():
    durations = {"you know": [0.3] * 20, "no": [0.2] * 20, "on": [0.2] * 20}
    inventory = make_inventory(durations, ["you know"], LEXICON, sub_words=True)
    assert inventory.keywords == {"you know": 8}  # 30 frames / 4, which is under three for each phone
    no, on, keyword = (list(inventory.chain(word)) for word in ("no", "on", "you know"))
    assert len(no) == 6 and no[:3] == on[3:] and not set(keyword) & {*no, *on}
    tokens = inventory.tokens(said("no you know"), frames=80)
    assert (tokens.starts.tolist(), tokens.lengths.tolist(), tokens.chains.tolist()) == (
        [0, 30],
        [30, 50],
        no + keyword,
    )


def test_without_a_lexicon_words_are_spelled_in_letters_of_any_script():
    inventory = make_inventory({"да": [0.2] * 20, "ад": [0.2] * 20}, [], {}, sub_words=True)
    one, other, unseen = (list(inventory.chain(word)) for word in ("да", "ад", "ют"))
    assert one == other[2:] + other[:2] and unseen[:2] == unseen[2:] and not set(unseen) & set(one)
