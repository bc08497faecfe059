"""What the simulated speakers say: phones, and a small conversational vocabulary with both papers' keywords."""

from typing import NamedTuple


class Phone(NamedTuple):
    """A phone's targets for an average male voice."""

    formants: tuple[float, float, float]  # Hz
    voicing: float  # amplitude of the glottal pulses
    friction: float  # amplitude of the noise
    seconds: float


def _phones(voicing: float, friction: float, seconds: float, **formants: tuple[int, int, int]) -> dict[str, Phone]:
    return {name: Phone(hertz, voicing, friction, seconds) for name, hertz in formants.items()}


PHONES = {
    **_phones(1.0, 0.02, 0.13, IY=(280, 2250, 2950), AE=(660, 1700, 2400), AA=(730, 1100, 2450), AO=(570, 850, 2400)),
    **_phones(1.0, 0.02, 0.13, UW=(310, 900, 2250), ER=(480, 1350, 1700), EY=(440, 2050, 2650), OW=(470, 920, 2350)),
    **_phones(1.0, 0.02, 0.15, AY=(680, 1450, 2500), AW=(690, 1200, 2400)),
    **_phones(0.9, 0.02, 0.10, IH=(400, 1980, 2550), EH=(540, 1820, 2480), AH=(630, 1200, 2400), UH=(440, 1030, 2250)),
    **_phones(0.6, 0.01, 0.07, L=(360, 1050, 2800), R=(350, 1100, 1500), W=(300, 650, 2200), Y=(270, 2150, 3000)),
    **_phones(0.4, 0.01, 0.08, M=(260, 1000, 2200), N=(260, 1500, 2600), NG=(260, 2000, 2700)),
    **_phones(0.2, 0.06, 0.06, B=(220, 900, 2100), D=(220, 1650, 2600), G=(220, 1900, 2400)),
    **_phones(0.2, 0.12, 0.07, V=(240, 1100, 2300), DH=(260, 1400, 2600), Z=(260, 1700, 3000), JH=(260, 1900, 2600)),
    **_phones(0.0, 0.12, 0.07, P=(500, 950, 2150), T=(700, 1800, 2900), K=(600, 1900, 2400), HH=(600, 1450, 2450)),
    **_phones(0.0, 0.10, 0.09, F=(700, 1300, 2400), TH=(700, 1550, 2750)),
    **_phones(0.0, 0.25, 0.09, S=(1100, 2500, 3300), CH=(1000, 2000, 2650)),
}

_SPELLINGS = """
a AH, about AH B AW T, actually AE K CH L IY, all AO L, and AE N D, anyway EH N IY W EY, are AA R, be B IY,
because B IH K AH Z, but B AH T, day D EY, do D UW, family F AE M L IY, for F AO R, get G EH T, go G OW, good G UH D,
have HH AE V, home HH OW M, house HH AW S, i AY, if IH F, in IH N, is IH Z, it IH T, job JH AA B, just JH AH S T,
kids K IH D Z, know N OW, like L AY K, little L IH T AH L, maybe M EY B IY, mean M IY N, money M AH N IY,
much M AH CH, my M AY, never N EH V ER, no N OW, not N AA T, now N AW, of AH V, oh OW, okay OW K EY, on AA N,
one W AH N, or AO R, people P IY P AH L, really R IH L IY, right R AY T, school S K UW L, see S IY, so S OW,
that DH AE T, the DH AH, there DH EH R, they DH EY, thing TH IH NG, think TH IH NG K, this DH IH S, time T AY M,
to T UW, uh AH, uh-huh AH HH AH, um AH M, very V EH R IY, was W AA Z, we W IY, weather W EH DH ER, well W EH L,
what W AH T, with W IH TH, work W ER K, would W UH D, yeah Y AE, year Y IH R, yep Y EH P, you Y UW,
gonna G AA N AH, kinda K AY N D AH, dunno D AH N OW
"""
PRONUNCIATIONS = {word: tuple(phones) for word, *phones in map(str.split, _SPELLINGS.split(","))}

# Spoken, but left out of lexicon.txt, as some words are in any real corpus.
UNLISTED = ("gonna", "kinda", "dunno")

# How often each word or set phrase is said, relative to the others.
FREQUENCIES: dict[tuple[str, ...], float] = {
    **{(word,): 1.0 for word in PRONUNCIATIONS},
    **{(word,): 3.0 for word in ("but", "have", "just", "like", "not", "really", "right", "so", "that", "was")},
    **{(word,): 3.0 for word in ("uh", "uh-huh", "um", "yeah", "and", "the")},
    **{("i", verb): 1.2 for verb in ("know", "mean", "think", "see")},
    ("you", "see"): 1.2,
    ("you", "know"): 3.0,
}
