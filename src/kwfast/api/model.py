"""A trained, calibrated model: it enrols speakers and verifies recordings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from kwfast.api.enrolling import untrained_speaker
from kwfast.api.evidence import Evidence
from kwfast.api.frame_shares import frame_shares
from kwfast.api.result import Result
from kwfast.api.stream import Stream
from kwfast.api.talkers import matched_talker, talker_notes
from kwfast.calibration.calibration import Calibration
from kwfast.calibration.reasons import ADVICE, Reason
from kwfast.calibration.validation import Validation
from kwfast.corpus.side import Side
from kwfast.encoder.identity import EncoderIdentity
from kwfast.errors import InputError, suggestion
from kwfast.extractors.embedding import Embedding
from kwfast.extractors.front_ends import NO_ALIGNER
from kwfast.extractors.statistics import Statistics, stacked
from kwfast.extractors.utterance import Utterance
from kwfast.formats.text import PathLike
from kwfast.recipes.files import Parts, recipe_parts
from kwfast.scoring.embeddings import EmbeddingScorer
from kwfast.scoring.enrolment import Enrolments, trained
from kwfast.scoring.raw import RawScores
from kwfast.scoring.side_information import Information, check_keys, unseen_values
from kwfast.scoring.systems import Systems
from kwfast.scoring.trials import Trials, fair_trials, likest
from kwfast.segmentation.turns import Talker, Turn
from kwfast.store import schema
from kwfast.store.ragged import join
from kwfast.store.records import identity, read_record, write_record

Sides = Side | Iterable[Side]

PRETRAINED_FILE = Path(__file__).with_name("pretrained.h5")  # written by tools/make_pretrained.py
_MENTIONED_UNSAID = 0.1  # any transcript has a few such words


@dataclass(frozen=True)
class Speaker:
    """An enrolled voice. It works only with the model that enrolled it, and with that model's recalibrations."""

    enrolments: Enrolments = field(repr=False)  # of one member
    voiceprint_identity: str


@schema.stored(schema.MODEL, description="notes", eq=False)
class Model(Systems):
    """Made by `kwfast.pretrained`, `kwfast.train` or `kwfast.load`. Any number of threads may use one model.

    Attributes
    ----------
    identity : str
        A hash that changes with anything that could change a score.
    recipe : Recipe
        The settings that it was trained with.

    Examples
    --------
    >>> alice = model.enroll([Side("a1.wav", words="a1.ctm"), Side("a2.wav", words="a2.ctm")])
    >>> model.verify(alice, Side("call.sph", channel="B", words="call.ctm")).llr
    """

    calibration: Calibration
    validation: tuple[Validation, ...]
    notes: dict[str, str]
    cautions: dict[str, str]  # by topic; every result repeats them
    trained_on: list[str]  # `speaker_mark` of each speaker whose voiceprints it holds
    identity: str  # changes with anything that could change a score
    voiceprint_identity: str  # of all that an enrolment depends on

    @classmethod
    def of(
        cls,
        systems: Systems,
        calibration: Calibration,
        validation: tuple[Validation, ...],
        notes: dict[str, str],
        cautions: dict[str, str],
        trained_on: Iterable[str],
        recalibrates: "Model | None" = None,
    ) -> Self:
        """A recalibration inherits its voiceprint identity, which an earlier release may have hashed otherwise."""
        z_norms = [(each.vectors, each.frames) for each in systems.cohorts.values() if each.vectors or each.frames]
        if recalibrates is None:
            voiceprints = identity(systems.front_ends, systems.extractors, systems.scorers, z_norms)
        else:
            voiceprints = recalibrates.voiceprint_identity
            voiceprints = identity(voiceprints, z_norms) if z_norms else voiceprints
        return cls(
            **{each.name: getattr(systems, each.name) for each in fields(Systems)},
            calibration=calibration,
            validation=validation,
            notes=notes,
            cautions=cautions,
            trained_on=sorted(set(trained_on)),
            identity=identity(voiceprints, systems.recipe, systems.cohorts, systems.side_information, calibration),
            voiceprint_identity=voiceprints,
        )

    def __repr__(self) -> str:
        return f"Model({self.recipe.name!r}, identity={self.identity!r})"

    @property
    def keywords(self) -> dict[str, list[str]]:
        """The words that each set of units really used."""
        return {name: extractor.keywords for name, extractor in self.extractors.items() if extractor.keywords}

    @property
    def description(self) -> dict[str, str]:
        """What the model is and what it was trained on, in words."""
        return {"Model": self.identity} | self.notes | self.cautions

    def save(self, path: PathLike) -> None:
        """Write the model, for its owner alone: it holds the voiceprints of background speakers.

        Parameters
        ----------
        path : path
            Only an earlier model is replaced.
        """
        write_record(path, schema.MODEL_FILE, self)

    def enroll(self, sides: Sides) -> Speaker:
        """Learn a voice.

        Parameters
        ----------
        sides : Side or list of Side
            Recordings of one person. Copies of one recording count once.

        Returns
        -------
        Speaker
            For `verify` and `stream`.
        """
        return Speaker(trained(self, self.untrained_speaker(distinct(sides))), self.voiceprint_identity)

    def verify(self, speaker: Speaker | Sides, side: Side) -> Result:
        """Compare a recording with a speaker.

        Parameters
        ----------
        speaker : Speaker, Side or list of Side
            From `enroll`, or the recordings to enrol.
        side : Side
            The recording whose speaker is in question.

        Returns
        -------
        Result
            The llr, with its interval, warnings and evidence.
        """
        enrolments, (whole,) = self._enrolled(speaker).enrolments, self.utterances([side])
        return self.result(list(self.trials(enrolments, [whole])), whole)

    def stream(self, speaker: Speaker | Sides, *, rate: int, encoding: str | None = None, **information: str) -> Stream:
        """Compare a live call with a speaker, as its audio arrives.

        Parameters
        ----------
        speaker
            As for `verify`.
        rate : int
            Samples a second.
        encoding : "mulaw", "alaw" or "pcm16", optional
            That of pieces which come as bytes; "pcm16" is little-endian. Arrays need none.
        **information
            As for `Side`, such as `channel_type="tel"`.

        Returns
        -------
        Stream
            Feed it the audio, and ask it for the result at any time.

        Examples
        --------
        >>> stream = model.stream(alice, rate=8000, encoding="mulaw")
        >>> stream.feed(packet)
        >>> stream.result().llr
        """
        return Stream(self, self._enrolled(speaker), rate, encoding, information)

    def _enrolled(self, speaker: Speaker | Sides) -> Speaker:
        if not isinstance(speaker, Speaker):
            speaker = self.enroll(speaker)
        if speaker.voiceprint_identity != self.voiceprint_identity:
            raise InputError("this speaker was enrolled with another model; enrol them again with this one")
        return speaker

    def result(self, tried: Sequence[Trials], whole: Utterance, talkers: Sequence[Talker] | None = None) -> Result:
        """For the likest of a test's talkers, who have a trial each. Give `talkers` if `whole` is just a sample."""
        scored = [trial.score(self) for trial in tried]
        (best,) = likest(join(scored))
        trial, raw = tried[best], scored[best]
        answers, columns = self.calibration.answers(raw), self.calibration.columns(raw)
        information = [*trial.enrolments.distinct_information[0][0], whole.side.information]
        is_text_unused = whole.side.has_text and self.front_ends.aligner is None
        utterance = trial.tests.utterance(0)
        if talkers is None:
            talker, explain = matched_talker(utterance, raw, 0), partial(self._explain, trial, raw, utterance)
        else:
            talker = talkers[best] if len(talkers) > 1 else None
            explain = partial(Evidence, float(answers.llr[0]), np.full(1, np.nan), utterance, np.zeros(0), None, 1)
        return Result(
            float(answers.llr[0]),
            (float(answers.lowest[0]), float(answers.highest[0])),
            self.warnings(raw, 0, answers.reasons[0], information) + [NO_ALIGNER] * is_text_unused,
            {name: None if np.isnan(score) else float(score) for name, (score,) in columns.items()},
            round(float(raw.enrolled_seconds[0]), 2),
            round(float(raw.test["seconds"][0]), 2),
            answers.reasons[0],
            "at least" if answers.limited[0] > 0 else "at most" if answers.limited[0] < 0 else None,
            talker,
            self.front_ends.text_llr(whole),
            explain,
        )

    def _explain(self, trial: Trials, raw: RawScores, utterance: Utterance) -> Evidence:
        shares, (llr,) = frame_shares(self, self.calibration, trial, raw, utterance), self.calibration.answers(raw).llr
        enrolled_words = trial.enrolments.words[trial.targets[0]]
        smoothing = min(extractor.smoothing for extractor in self.extractors.values())
        return Evidence(float(llr), shares, utterance, enrolled_words, self.front_ends.aligner, smoothing)

    def align(self, side: Side) -> list[tuple[str, float, float]]:
        """Find the words of a side's `text` in its recording.

        Parameters
        ----------
        side : Side
            It must have a `text`.

        Returns
        -------
        list of (word, start, end)
            Each word of the text, in its order and in seconds into the recording. A word that was evidently not said
            has no length.
        """
        spoken = self.front_ends.aligned(side)
        starts, ends = spoken.words.start, np.where(spoken.said, spoken.words.end, spoken.words.start)
        return list(zip(spoken.words.text, *(np.array([starts, ends]) + side.start).round(6).tolist(), strict=True))

    def embed(self, side: Side, system: str | None = None) -> np.ndarray:
        """A side's vector in one system, before NAP or WCCN.

        Their cosines are not calibrated: use `verify` to compare voices.

        Parameters
        ----------
        side : Side
            The recording.
        system : str, optional
            By default the encoder's; without an encoder, the first system that needs no word times.

        Returns
        -------
        array of (D,)
            An encoder's embedding has unit length.
        """
        systems = self.recipe.systems
        scorers = {name: self.scorers[scorer] for name, scorer in self.recipe.scorer_names.items()}
        if not (names := [name for name in systems if systems[name].scorer != "likelihood"]):
            raise InputError("this model scores frames by their likelihood, and has no vectors")
        embeddings = [name for name in names if isinstance(scorers[name], EmbeddingScorer)]
        wordless = [name for name in names if not any(kind.needs_words for kind in self.recipe.extractors_of(name))]
        if (system := system or (embeddings or wordless or names)[0]) not in names:
            raise InputError(f"this model has no vectors of a system {system!r}{suggestion(system, names)}")
        utterance = self.front_ends.utterance(side)
        tables = {units: stacked([self.extractors[units].extract(utterance)]) for units in systems[system].units}
        vectors = scorers[system].vectors(Statistics(self.extractors, tables, [{}], [""], lambda _: utterance))
        if not vectors.present.any():
            raise InputError(f"{side.name} has no vector in {system!r}: it lacks speech, or the words that are needed")
        return vectors.values[0]

    def likeness(self, raw: RawScores) -> np.ndarray:
        """Each trial's llr, by which a test's talkers are ranked. No evidence ranks last."""
        answers = self.calibration.answers(raw)
        return np.where(answers.reasons.astype(bool), -np.inf, answers.llr)

    def talkers(self, side: Side) -> list[Turn]:
        """Find who speaks when.

        Parameters
        ----------
        side : Side
            The recording.

        Returns
        -------
        list of Turn
            A `(talker, start, end)` for each turn, in spoken order.
        """
        return self.front_ends.turns(side).listed(side.start)

    def untrained_speaker(self, sides: Sequence[Side], earlier: Enrolments | None = None) -> Enrolments:
        """A speaker's vectors, joined to `earlier` ones, before their SVMs are trained."""
        return untrained_speaker(self, self.calibration, self.utterances(sides), earlier)

    def trials(self, enrolments: Enrolments, utterances: Sequence[Utterance]) -> Iterator[Trials]:
        """Every utterance against every speaker. Trials are numbered utterance by utterance."""
        tests, targets = np.indices((len(utterances), len(enrolments))).reshape(2, -1)
        return fair_trials(self, enrolments, Statistics.of(utterances, self.extractors), targets, tests)

    def warnings(self, raw: RawScores, trial: int, reason: Reason | None, sides: Sequence[Information]) -> list[str]:
        """What a result says about one trial of these scores."""
        warnings = []
        if seconds := raw.shared_seconds[trial]:
            warnings.append(f"{seconds:.1f} s of the test's speech are also in the enrolment, and were left out")
        warnings += talker_notes(raw, trial)
        if reason:
            warnings.append(f"there is no evidence: {ADVICE[reason]}")
        warnings += self.calibration.validity.complaints(raw, trial)
        warnings += [*unseen_values(self.side_information, sides), *self.cautions.values()]
        for side, quality in (("enrolment", raw.enrolled), ("test recording", raw.test)):
            if quality["misfit"][trial] > 0:
                warnings.append(f"word times of the {side} do not fit its speech, and were not used")
            elif "unsaid" in quality and (unsaid := quality["unsaid"][trial]) >= _MENTIONED_UNSAID:
                warnings.append(
                    f"the transcript of the {side} seems wrong: {unsaid:.0%} of its words were evidently not said, "
                    "and were left out"
                )
        return list(dict.fromkeys(warnings))

    def utterances(self, sides: Sequence[Side]) -> list[Utterance]:
        """The sides, read and analysed."""
        utterances = [self.front_ends.utterance(side) for side in sides]
        for side in sides:
            check_keys(self.side_information, side.information)
        return utterances


def distinct(sides: Sides) -> list[Side]:
    """One or more sides as a list, without repeats."""
    listed = list(sides) if isinstance(sides, Iterable) and not isinstance(sides, str | bytes) else [sides]
    if not listed or not all(isinstance(side, Side) for side in listed):
        raise InputError('expected one or more sides, as in [kwfast.Side("a1.wav"), kwfast.Side("a2.wav")]')
    return list({side.digest(): side for side in listed}.values())


def speaker_mark(speaker: str) -> str:
    """A hash of a speaker's id, by which `forget` can tell that a model was trained on them."""
    return identity("speaker", speaker)


def load(path: PathLike, *, parts: Parts | None = None) -> Model:
    """Open a saved model.

    Parameters
    ----------
    path : path or "pretrained"
        A file from `Model.save` or from a job.
    parts : dict, optional
        The function or file behind each of its recipe's external units, and the encoder's file or hub name, as in
        `{"encoder": "campplus.onnx"}`.

    Returns
    -------
    Model
        Ready to enrol and verify.
    """
    if str(path) == "pretrained" and not Path(path).is_file():
        path = PRETRAINED_FILE
    model = read_record(path, schema.MODEL_FILE, Model)
    given = {name: model.extractors[name].with_part(part) for name, part in recipe_parts(model.recipe, parts).items()}
    encoder = next((each.part for each in given.values() if isinstance(each, Embedding)), None)
    return replace(model, extractors=model.extractors | given, front_ends=model.front_ends.with_encoder(encoder))


def pretrained(encoder: PathLike | None = None) -> Model:
    """A calibrated model that needs no training, for audio sampled at 8 kHz or more. It needs the extra `neural`.

    Parameters
    ----------
    encoder : path, optional
        A copy of the speaker encoder. By default KWFAST_ENCODER, or else it is downloaded at the first use.

    Returns
    -------
    Model
        Ready to enrol and verify.

    Examples
    --------
    >>> kwfast.pretrained().verify(Side("a.wav"), Side("b.wav")).llr
    """
    return load(PRETRAINED_FILE, parts={"encoder": encoder} if encoder else None)


def is_default_encoder(encoder: EncoderIdentity) -> bool:
    """Whether it is the pretrained model's, in any export."""
    shipped = pretrained().extractors["encoder"]
    return isinstance(shipped, Embedding) and shipped.identity.agrees_with(encoder.check)
