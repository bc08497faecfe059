"""Why a trial can have no evidence, and what to do about it."""

from enum import StrEnum


class Reason(StrEnum):
    """The code in `Result.reason` and in metrics.json."""

    NO_SPEECH = "no_speech"
    SHARED_AUDIO = "shared_audio"
    TOO_SHORT = "too_short"
    NOT_SPEECH = "not_speech"
    OTHER_LANGUAGE = "other_language"
    UNFAMILIAR_AUDIO = "unfamiliar_audio"
    NO_SCORES = "no_scores"
    SEVERAL_TALKERS = "several_talkers"
    DIFFERENT_PEOPLE = "different_people"


REFUSALS = (Reason.SEVERAL_TALKERS, Reason.DIFFERENT_PEOPLE)  # a job marks such trials, where `enroll` raises

ADVICE = {
    Reason.NO_SPEECH: "a side holds no speech; check its channel, its segments and its level",
    Reason.SHARED_AUDIO: "the test is a copy of enrolled audio; compare different recordings",
    Reason.TOO_SHORT: "a side holds too little speech; use longer recordings",
    Reason.NOT_SPEECH: "a side sounds like music, tones or noise throughout; check its channel and its segments",
    Reason.OTHER_LANGUAGE: "a side is in a language that calibration never saw; `kwfast calibrate` on that language",
    Reason.UNFAMILIAR_AUDIO: "the audio is unlike any in calibration; `kwfast calibrate` on recordings like it",
    Reason.NO_SCORES: "no system has data for both sides; give word times, or add a system that needs none",
    Reason.SEVERAL_TALKERS: "an enrolment holds several talkers; `kwfast talkers` lists them, and `talker` chooses",
    Reason.DIFFERENT_PEOPLE: "an enrolment's recordings are evidently of different people; check their labels",
}
