"""What is known about a side beyond its sound: gender, channel type, language, session and the like."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Number

from kwfast.errors import InputError

_UNKNOWN = ("", "?", "-", "u", "unk", "unknown", "na", "n/a", "nan", "none", "null", "do_not_wish_to_say")
_SPELLINGS = {
    "gender": {
        **dict.fromkeys(["female", "woman", "w", "feminine", "female_feminine"], "f"),
        **dict.fromkeys(["male", "man", "masculine", "male_masculine"], "m"),
    },
    "channel_type": {"telephone": "tel", "phone": "tel", "phn": "tel", "microphone": "mic"},
    "language": {},
}
_ENGLISH = {"en", "eng", "english", "use"}  # NIST's keys write USE for native US English


def language_of(information: Mapping[str, str]) -> str:
    """A side's language without its region, and `en` for any spelling of English; empty if unknown."""
    language = information.get("language", "").lower().replace("_", "-").partition("-")[0]
    return "en" if language in _ENGLISH else language


def is_english(information: Mapping[str, str]) -> bool:
    """One with no language counts as English."""
    return language_of(information) in ("", "en")


def check_not_misspelt(information: Iterable[str], arguments: Iterable[str]) -> None:
    """Any keyword is side information, so a misspelt argument would otherwise be ignored."""
    for name in information:
        if name not in _SPELLINGS and (meant := get_close_matches(name, [*arguments, *_SPELLINGS], 1, 0.85)):
            raise InputError(f"{name!r} is not side information; did you mean the argument {meant[0]!r}?")


def normalise_information(information: Mapping[str, object]) -> dict[str, str]:
    """Every value as text, with one spelling for gender, channel type and language. Unknown values are left out."""
    known = {}
    if "sex" in information and not information.get("gender"):
        information = {**information, "gender": information["sex"]}
    for name, value in information.items():
        if not isinstance(value, str | Number | None):
            raise InputError(f"a side has no argument {name!r}, and side information must be text or a number")
        text = "" if value is None else str(value).strip()
        if name in _SPELLINGS:
            text = "" if text.casefold() in _UNKNOWN else _SPELLINGS[name].get(text.casefold(), text.casefold())
        if name == "channel_type" and text not in ("", "tel", "mic"):
            raise InputError(f"the channel_type {value!r} is not tel or mic; leave it empty if it is unknown")
        if text:
            known[name] = text
    return known
