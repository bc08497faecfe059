"""A trained, calibrated model: it enrols speakers and verifies recordings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from kwfast.casework.calibration import Calibration
from kwfast.casework.evidence import explain
from kwfast.casework.result import Result
from kwfast.corpus.side import Side
from kwfast.errors import InputError
from kwfast.formats.text import PathLike
from kwfast.recipes.settings import Recipe
from kwfast.store.files import kind_of
from kwfast.store.records import identity, read_record, write_record
from kwfast.systems.comparison import Case, Comparison, cases
from kwfast.systems.engine import Engine
from kwfast.systems.enrolments import Enrolments, Samples
from kwfast.systems.heard import Heard
from kwfast.systems.parts import Given, Parts, gather_parts

KIND = "model"

Sides = Side | Iterable[Side]


@dataclass(frozen=True)
class Speaker:
    """An enrolled voice. It works only with the model that enrolled it, and with that model's recalibrations."""

    enrolments: Enrolments = field(repr=False)  # of one member
    voiceprint_identity: str


@dataclass(frozen=True)
class Contents:
    """What a model's file holds."""

    engine: Engine
    calibration: Calibration
    description: dict[str, str]
    trained_on: list[str]  # `speaker_mark` of each speaker whose voiceprints it holds
    identity: str
    voiceprint_identity: str  # of all that an enrolment depends on


@dataclass(frozen=True)
class Outline:
    """The part of a model's file that is quick to read."""

    trained_on: list[str]
    identity: str


class Model:
    """Made by `kwfast.train` or `kwfast.load`. Any number of threads may use one model.

    >>> alice = model.enroll([Side("a1.wav", words="a1.ctm"), Side("a2.wav", words="a2.ctm")])
    >>> model.verify(alice, Side("call.sph", channel="B", words="call.ctm")).llr
    """

    def __init__(self, contents: Contents, parts: Parts) -> None:
        self.contents, self.parts = contents, parts
        self.engine, self.calibration = contents.engine, contents.calibration

    @classmethod
    def of(
        cls,
        engine: Engine,
        calibration: Calibration,
        description: dict[str, str],
        trained_on: Iterable[str],
        parts: Parts,
    ) -> Self:
        z_norms = [cohort.probes for cohort in engine.cohorts.values()]
        voiceprints = identity(engine.listener, engine.extractors, engine.scorers, z_norms)
        whole = identity(voiceprints, engine.recipe, engine.cohorts, calibration)
        return cls(Contents(engine, calibration, description, sorted(set(trained_on)), whole, voiceprints), parts)

    def __repr__(self) -> str:
        return f"Model({self.recipe.name!r}, identity={self.identity!r})"

    @property
    def identity(self) -> str:
        """Changes with anything that could change a score."""
        return self.contents.identity

    @property
    def recipe(self) -> Recipe:
        return self.engine.recipe

    @property
    def keywords(self) -> dict[str, list[str]]:
        """The words that each set of units really used."""
        return {name: units.keywords for name, units in self.engine.extractors.items() if units.keywords}

    @property
    def description(self) -> dict[str, str]:
        """What the model is and what it was trained on, in words."""
        return {"Model": self.identity} | self.contents.description

    def save(self, path: PathLike) -> None:
        """Write the model, for its owner alone: it holds the voiceprints of background speakers."""
        check_replaceable(path)
        write_record(path, KIND, self.contents)

    def enroll(self, sides: Sides) -> Speaker:
        """A speaker, from one or more recordings of them. Copies of one recording count once."""
        return Speaker(self.engine.enrol(self.samples(distinct(sides))), self.contents.voiceprint_identity)

    def verify(self, speaker: Speaker | Sides, side: Side) -> Result:
        """Compare a recording with an enrolled speaker, or with recordings of one."""
        if not isinstance(speaker, Speaker):
            speaker = self.enroll(speaker)
        if speaker.voiceprint_identity != self.contents.voiceprint_identity:
            raise InputError("this speaker was enrolled with another model; enrol them again with this one")
        ((case, found),) = self.compare(speaker.enrolments, [side])
        llr, lowest, highest = self.calibration.limited(self.calibration.unlimited(found), found)[:, 0].tolist()
        columns = self.calibration.columns(found)
        return Result(
            llr,
            (lowest, highest),
            self.warnings(found, 0),
            {name: None if np.isnan(score) else float(score) for name, (score,) in columns.items()},
            round(float(found.enrolled_seconds[0]), 2),
            round(float(found.test["seconds"][0]), 2),
            partial(explain, self.engine, self.calibration, case, found),
        )

    def samples(self, sides: Sequence[Side]) -> Samples:
        """What is kept of one speaker's sides, as one member."""
        return self.engine.speakers(self.engine.samples(self._hear(sides)), [range(len(sides))])

    def compare(self, enrolments: Enrolments, sides: Sequence[Side]) -> Iterator[tuple[Case, Comparison]]:
        """Every side against every enrolment. Trials are numbered side by side."""
        tests, targets = np.indices((len(sides), len(enrolments))).reshape(2, -1)
        for case in cases(self.engine, self.parts, enrolments, self._hear(sides), targets, tests):
            yield case, case.compare(self.engine)

    def warnings(self, found: Comparison, trial: int) -> list[str]:
        warnings = []
        if seconds := found.shared[trial]:
            warnings.append(f"{seconds:.1f} s of the test's speech are also in the enrolment, and were left out")
        for complaint in self.calibration.limits.complaints(found, trial):
            warnings.append(f"{complaint}, so the llr is shrunk toward 0")
        for side, facts in (("enrolment", found.enrolled), ("test recording", found.test)):
            if facts["misfit"][trial] > 0:
                warnings.append(f"word times of the {side} do not fit its speech, and were not used")
        if all(np.isnan(scores[trial]).all() for scores in found.scores.values()):
            warnings.append("no system has any evidence, so the llr is 0")
        return warnings

    def _hear(self, sides: Sequence[Side]) -> Heard:
        for side in sides:
            self.engine.listener.check(side)
        return Heard.of([self.engine.listener.hear(side) for side in sides], self.engine.extractors, self.parts)


def distinct(sides: Sides) -> list[Side]:
    """One or more sides as a list, without repeats."""
    listed = list(sides) if isinstance(sides, Iterable) and not isinstance(sides, str | bytes) else [sides]
    if not listed or not all(isinstance(side, Side) for side in listed):
        raise InputError('expected one or more sides, as in [kwfast.Side("a1.wav"), kwfast.Side("a2.wav")]')
    return list({side.digest(): side for side in listed}.values())


def check_replaceable(path: PathLike) -> None:
    """A model may take the place of a model, and of nothing else."""
    if Path(path).is_dir():
        raise InputError("is a folder; name a file, such as model.h5", path)
    if Path(path).exists() and Path(path).stat().st_size and kind_of(path) != KIND:
        raise InputError("is not a kwfast model, and would be lost; delete it, or name another file", path)


def speaker_mark(speaker: str) -> str:
    """A hash of a speaker's id, by which `forget` can tell that a model was trained on them."""
    return identity("speaker", speaker)


def read_outline(path: PathLike) -> Outline:
    return read_record(path, KIND, Outline)


def load(path: PathLike, *, parts: Given | None = None) -> Model:
    """A saved model. `parts` gives the function or file behind each of its recipe's external units."""
    contents = read_record(path, KIND, Contents)
    return Model(contents, gather_parts(contents.engine.recipe, parts))
