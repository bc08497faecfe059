"""The case report: one comparison on a self-contained page, for an opposing expert to check."""

import math
import platform
from importlib import metadata
from pathlib import Path

import numpy as np

from kwfast import __version__
from kwfast.acoustic.threads import instruction_set
from kwfast.api import case_recordings
from kwfast.api.case_recordings import CaseRecording
from kwfast.api.model import Model, Sides, Speaker, distinct
from kwfast.api.result import Result
from kwfast.calibration.calibration import bound
from kwfast.calibration.reasons import ADVICE
from kwfast.corpus.side import Side
from kwfast.evaluation.pages import page_script, rendered
from kwfast.evaluation.plots import tippett_plot
from kwfast.extractors.embedding import Embedding
from kwfast.formats.permissions import make_private
from kwfast.formats.text import PathLike
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.store.ownership import Ledger

# The verbal scale of the ENFSI guideline: the least ratio for each strength of support.
SCALE = {2: "weak", 10: "moderate", 100: "moderately strong", 1000: "strong", 10**4: "very strong"}
SCALE |= {10**6: "extremely strong"}
_LIBRARIES = ("numpy", "scipy", "soundfile", "soxr", "liblinear-official")


def case_report(
    path: PathLike,
    model: Model,
    known: Sides,
    questioned: Side,
    *,
    population: str = "",
    audio: bool = True,
    speaker: Speaker | None = None,
    command: str = "",
) -> Result:
    """Compare recordings as `Model.verify` does, and write the result as a page for a court.

    Parameters
    ----------
    path : path
        The HTML file to write, for its owner alone. Only an earlier case report is replaced.
    model : Model
        Best calibrated on recordings like the case's, by `calibrate`.
    known : Side or list of Side
        Of the known speaker.
    questioned : Side
        The one whose speaker is in question.
    population : str
        Who the model's reference speakers stand for, in your words, as the second proposition will have it.
    audio : bool
        Whether the page holds the recordings, so that a click plays a stretch.
    speaker : Speaker, optional
        The known speaker, if they are enrolled already. `known` is then only shown, and may be empty.
    command : str
        The command line to print as what repeats the comparison.

    Returns
    -------
    Result
        What the page reports.
    """
    path, sides = Path(path), distinct(known) if known or speaker is None else []
    (ledger := Ledger(path.parent, "a case report")).check(path)
    speaker = speaker or model.enroll(sides)
    result = model.verify(speaker, questioned)
    used = result.explanation.utterance
    talker = model.front_ends.utterance(questioned)
    talker = model.front_ends.of_talker(talker, int(result.talker.name)) if result.talker else talker
    recordings = [CaseRecording.of(talker, used, with_audio=audio), *_known(model, speaker, sides, audio)]

    validation = min(model.validation, key=lambda each: each.misfits(recordings[0].quality), default=None)
    case = result.llr if result.usable else None
    page = rendered(
        "case.html",
        result=result,
        advice=result.reason and ADVICE[result.reason],
        strength=next((SCALE[least] for least in reversed(SCALE) if abs(result.llr) >= math.log(least)), None),
        scale=SCALE,
        bound=bound(model.calibration.speakers),
        model=model,
        is_generic=model.notes["Calibration"].startswith("generic"),
        population=population,
        recordings=recordings,
        uses=case_recordings,
        validation=validation,
        tippett=validation and tippett_plot(validation.llrs(True), validation.llrs(False), case),
        command=command,
        **page_script("case.js"),
        versions=_versions(model),
    )
    with ledger.writing(path) as temporary:
        make_private(temporary)
        temporary.write_text(page, "utf-8", "replace", newline="\n")
    return result


def _known(model: Model, speaker: Speaker, sides: list[Side], audio: bool) -> list[CaseRecording]:
    """The talker who was enrolled from a side is the one with as much speech as the enrolment took from it."""
    left, recordings = np.rint(speaker.enrolments.quality["seconds"].values * FRAME_RATE).tolist(), []
    for side in sides:
        voices = model.front_ends.each_talker(model.front_ends.utterance(side))
        if used := next((voice for voice in voices if np.count_nonzero(voice.speech) in left), None):
            left.remove(np.count_nonzero(used.speech))
        recordings.append(CaseRecording.of(used or voices[0], used, with_audio=audio))
    return recordings


def _versions(model: Model) -> dict[str, str]:
    versions = {"kwfast": __version__, "Python": platform.python_version(), "instruction set": instruction_set()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    for extractor in model.extractors.values():
        if isinstance(extractor, Embedding):
            versions |= {"openvino": metadata.version("openvino"), "the encoder's SHA-256": extractor.encoder.digest}
    return versions
