"""What an answer says of the talkers in its recordings."""

from kwfast.extractors.utterance import Utterance
from kwfast.scoring.raw import RawScores
from kwfast.segmentation.turns import Talker


def matched_talker(test: Utterance, raw: RawScores, trial: int) -> Talker | None:
    """The talker whom a trial's score is of, if the test has several."""
    if not test.turns or test.turns.count < 2:
        return None
    return test.turns.talkers(test.side.start)[int(raw.test["talker"][trial]) - 1]


def talker_notes(raw: RawScores, trial: int) -> list[str]:
    """What kwfast chose by itself."""
    notes = []
    if (tries := raw.test["tries"][trial]) > 1:
        notes.append(
            f"the test recording holds {tries:.0f} talkers; the llr is for the likest, "
            f"talker {raw.test['talker'][trial]:.0f}, and allows for the {tries:.0f} tries"
        )
    enrolled = {name: values[trial] for name, values in raw.enrolled.items()}
    if enrolled.get("talkers", 1) > 1 and enrolled["talker named"] < 1:
        who = f"talker {enrolled['talker']:.0f}" if enrolled["sides"] == 1 else "the common or dominant one"
        notes.append(
            f"the enrolment seems to hold several talkers; {who} was used, who has {enrolled['share']:.0%} of it"
        )
    return notes
