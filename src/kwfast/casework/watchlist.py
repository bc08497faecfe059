"""Enrolled speakers in a file of their own, and the search for a caller among them."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np

from kwfast.casework.calibration import bounded
from kwfast.casework.model import Model, Sides, Speaker, distinct, load
from kwfast.casework.result import Result
from kwfast.corpus.side import INPUTS, Side
from kwfast.errors import InputError, suggestion
from kwfast.formats.atomic import remove_unfinished
from kwfast.formats.text import PathLike, file_version
from kwfast.store.files import locked
from kwfast.store.ragged import join, take
from kwfast.store.records import IDENTITY_PATTERN, read_record, write_record
from kwfast.systems.comparison import in_order
from kwfast.systems.enrolments import Enrolments, Samples
from kwfast.systems.parts import Given

KIND = "watch-list"
_BATCH = 32  # speakers trained, or recordings searched for, at a time

Existing = Literal["refuse", "add", "replace"]


class Candidate(NamedTuple):
    name: str
    llr: float


@dataclass(frozen=True)
class Identification:
    """`name` is None for "none of them". `rate_supported` says whether calibration can vouch for the stated rate."""

    name: str | None
    candidates: list[Candidate]  # the best first
    threshold: float  # that the best llr must exceed
    false_alarm_rate: float
    rate_supported: bool
    warnings: list[str]


@dataclass(frozen=True)
class Source:
    """Where a side came from: `Side.source()` as JSON, and the digests that tell whether it is still the same."""

    place: str
    digest: str
    sha256: dict[str, str]

    @classmethod
    def of(cls, side: Side) -> Self:
        place = side.source()
        return cls(json.dumps(place), (side if place is None else Side.from_source(place)).digest(), side.sha256())

    def as_dict(self) -> dict[str, Any]:
        """What it takes to repeat a result: the inputs' hashes, and the options that chose and described the side."""
        options = {name: value for name, value in (json.loads(self.place) or {}).items() if name not in INPUTS}
        return {"sha256": self.sha256, **options}

    def side(self) -> Side:
        if (place := json.loads(self.place)) is None:
            raise InputError("a side was given in memory, not as a file")
        if (side := Side.from_source(place)).digest() != self.digest:
            raise InputError(f"{side.name} or its word times have changed since they were enrolled")
        return side


@dataclass(frozen=True)
class Listed:
    """What a list's file holds. It is replaced as a whole, so a search never sees half an update."""

    model: str  # its identity
    sources: dict[str, list[Source]]  # by name, in the order of `enrolments`
    enrolments: Enrolments | None

    def without(self, names: set[str]) -> "Listed":
        kept = {number: name for number, name in enumerate(self.sources) if name not in names}
        if len(kept) == len(self.sources):
            return self
        enrolments = take(self.enrolments, list(kept)) if kept else None
        return Listed(self.model, {name: self.sources[name] for name in kept.values()}, enrolments)


class WatchList:
    """Opens the list at `path`. To start one, give its `model`: the list keeps a copy of it beside its own file.

    >>> callers = WatchList("callers.h5", model)
    >>> callers.enroll("alice", [Side("a1.wav"), Side("a2.wav")])
    >>> callers.identify(Side("call.wav"), false_alarm_rate=0.01).name
    """

    def __init__(self, path: PathLike, model: Model | None = None, *, parts: Given | None = None) -> None:
        self.path, self._parts = Path(path).resolve(), parts
        self._version: tuple | None = None
        self._reading = threading.Lock()
        if model is not None and not self.path.exists():
            self._held = model, Listed(model.identity, {}, None)
            return
        self._read(model)
        if model is not None and model is not self.model:
            raise InputError("belongs to another model; open it without one, or rebuild it for this one", path)

    def __len__(self) -> int:
        return len(self._state[1].sources)

    def __contains__(self, name: str) -> bool:
        return name in self._state[1].sources

    @property
    def model(self) -> Model:
        return self._state[0]

    @property
    def model_path(self) -> Path:
        """The list's own copy of its model. Move or back up the two files together."""
        return self._model_path(self.model.identity)

    @property
    def names(self) -> list[str]:
        return list(self._state[1].sources)

    def sources(self, name: str) -> list[Source]:
        return self._state[1].sources[self._known(name)]

    def speaker(self, name: str) -> Speaker:
        model, listed = self._state
        assert self._known(name) and listed.enrolments is not None
        return Speaker(take(listed.enrolments, [list(listed.sources).index(name)]), model.contents.voiceprint_identity)

    def enroll(self, name: str, sides: Sides, *, existing: Existing = "refuse") -> None:
        """Enrol one speaker. For a name that is listed already, say `existing="add"` or `"replace"`."""
        self.enroll_many({name: sides}, existing=existing)

    def enroll_many(self, speakers: Mapping[str, Sides], *, existing: Existing = "refuse") -> None:
        """Enrol several speakers in one update: all of them or, after an error, none."""
        if existing not in (choices := ("refuse", "add", "replace")):
            raise InputError(f"existing cannot be {existing!r}{suggestion(str(existing), choices)}")
        with self._updating() as (model, listed):
            for name in speakers:
                if not (isinstance(name, str) and name.strip() and name.isprintable()):
                    raise InputError(f"a speaker's name must be printable text, not {name!r}")
                if name in listed.sources and existing == "refuse":
                    raise InputError(
                        f"lists {name!r} already; say whether to add to their sides or replace them", self.path
                    )
            earlier = listed if existing == "add" else listed.without(set(speakers))
            self._write(model, _enrolled(model, earlier, {name: distinct(sides) for name, sides in speakers.items()}))

    def forget(self, name: str) -> None:
        """Write the list anew, without any of this speaker's bytes."""
        with self._updating() as (model, listed):
            self._write(model, listed.without({self._known(name)}))

    def rebuild(self, model: Model, *, drop: bool = False) -> dict[str, str]:
        """Move the list to another model, enrolling its speakers again from their files where that is needed.

        If any cannot be redone, the error names them and nothing changes. With `drop` they are left out instead,
        and returned, each with the reason.
        """
        with self._updating() as (old, listed):
            if old.contents.voiceprint_identity == model.contents.voiceprint_identity:
                self._write(model, Listed(model.identity, listed.sources, listed.enrolments))
                return {}
            speakers, failures = {}, {}
            for name, sources in listed.sources.items():
                try:
                    sides = [source.side() for source in sources]
                    for side in sides:
                        model.engine.listener.check(side)
                    speakers[name] = sides
                except InputError as error:
                    failures[name] = str(error)
            if failures and not drop:
                reasons = "".join(f"\n  {name!r}: {reason}" for name, reason in failures.items())
                raise InputError(f"is unchanged, because these speakers cannot be enrolled again:{reasons}", self.path)
            self._write(model, _enrolled(model, Listed(model.identity, {}, None), speakers))
            return failures

    def verify(self, name: str, side: Side) -> Result:
        return self.model.verify(self.speaker(name), side)

    @overload
    def identify(self, sides: Side, *, false_alarm_rate: float = ..., top: int = ...) -> Identification: ...
    @overload
    def identify(
        self, sides: Sequence[Side], *, false_alarm_rate: float = ..., top: int = ...
    ) -> list[Identification]: ...

    def identify(
        self, sides: Side | Sequence[Side], *, false_alarm_rate: float = 0.01, top: int = 5
    ) -> Identification | list[Identification]:
        """Rank the list for a recording, or for each of several. Any number of threads may call this at once.

        `false_alarm_rate` is the share of calls by unlisted speakers that may be given a name.
        """
        if not isinstance(sides, Sequence) or isinstance(sides, str | bytes):
            return self.identify([sides], false_alarm_rate=false_alarm_rate, top=top)[0]
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}")
        if not self._state[1].sources:
            raise InputError("lists nobody yet", self.path)
        batches = (sides[first : first + _BATCH] for first in range(0, len(sides), _BATCH))
        return [answer for batch in batches for answer in _search(*self._state, batch, false_alarm_rate, top)]

    @property
    def _state(self) -> tuple[Model, Listed]:
        """As the file stands now, whoever wrote it last."""
        with self._reading:
            if self.path.exists() and file_version(self.path) != self._version:
                self._read(self._held[0])
            return self._held

    def _known(self, name: str) -> str:
        if name not in self:
            raise InputError(f"does not list {name!r}{suggestion(str(name), self.names)}", self.path)
        return name

    def _model_path(self, identity: str) -> Path:
        return self.path.with_name(f"{self.path.name}.model-{identity}.h5")

    def _read(self, model: Model | None) -> None:
        version, listed = file_version(self.path), read_record(self.path, KIND, Listed)
        if model is None or model.identity != listed.model:
            if not (path := self._model_path(listed.model)).exists():
                raise InputError(f"needs its model, {path.name}, beside it", self.path)
            model = load(path, parts=self._parts)
        self._held, self._version = (model, listed), version

    @contextmanager
    def _updating(self) -> Iterator[tuple[Model, Listed]]:
        with locked(self.path.with_name(f"{self.path.name}.lock")):
            remove_unfinished(self.path)
            yield self._state

    def _write(self, model: Model, listed: Listed) -> None:
        if not (own := self._model_path(model.identity)).exists():
            model.save(own)
        write_record(self.path, KIND, listed)
        self._held, self._version = (model, listed), file_version(self.path)
        for path in self.path.parent.glob(f"{escape(self.path.name)}.model-{IDENTITY_PATTERN}.h5"):
            if path != own:
                path.unlink()


def _enrolled(model: Model, listed: Listed, speakers: Mapping[str, list[Side]]) -> Listed:
    """The list with these speakers' sides added."""
    numbers, sources = {name: number for number, name in enumerate(listed.sources)}, {}

    def samples_of(name: str) -> Samples:
        earlier = listed.sources.get(name, [])
        given = [(side, Source.of(side)) for side in speakers[name]]
        new = [(side, source) for side, source in given if all(source.digest != each.digest for each in earlier)]
        sources[name] = [*earlier, *(source for _, source in new)]
        members = [take(listed.enrolments.samples, [numbers[name]])] if earlier and listed.enrolments else []
        members += [model.samples([side for side, _ in new])] if new else []
        samples = model.engine.speakers(join(members), [range(len(members))])
        if not samples.facts["seconds"].values.any():
            raise InputError(f"no speech was found in the recordings of {name!r}")
        return samples

    names, others = list(speakers), listed.without(set(speakers))
    batches = [others.enrolments] if others.enrolments else []
    for first in range(0, len(names), _BATCH):
        batches.append(model.engine.enrol(join([samples_of(name) for name in names[first : first + _BATCH]])))
    return Listed(model.identity, others.sources | sources, join(batches) if batches else None)


def _search(model: Model, listed: Listed, sides: Sequence[Side], rate: float, top: int) -> Iterator[Identification]:
    assert listed.enrolments is not None
    names, calibration = list(listed.sources), model.calibration
    threshold, supported = calibration.alarms.threshold(rate, len(names))
    found = in_order([(case.trials, found) for case, found in model.compare(listed.enrolments, sides)])
    limit = max(float(bounded(np.array(threshold), calibration.speakers)), 0)  # no evidence never names anybody
    for side, scores in enumerate(calibration.llr(found).reshape(len(sides), -1)):
        best = np.argsort(-scores, kind="stable")[:top]
        llrs = scores[best].tolist()
        warnings = model.warnings(found, side * len(names) + best[0])
        shared = found.shared[side * len(names) : (side + 1) * len(names)]
        if (holder := int(shared.argmax())) != best[0] and shared[holder]:
            warnings.insert(
                0,
                f"{shared[holder]:.1f} s of it are in the enrolment of {names[holder]!r}, and count for nothing there",
            )
        if not supported:
            warnings.append(
                f"the calibration data ({calibration.speakers} speakers) cannot support a false-alarm rate of {rate:g} "
                f"for a list of {len(names):,}; the threshold is extrapolated"
            )
        name = names[best[0]] if llrs[0] > limit else None
        yield Identification(
            name, list(map(Candidate, (names[n] for n in best), llrs)), limit, rate, supported, warnings
        )
