"""Enrolled speakers in a file of their own."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from glob import escape
from pathlib import Path
from typing import Literal, overload

from kwfast.api.identification import Identification, search
from kwfast.api.list_file import ListContents, Source, model_path, updating
from kwfast.api.model import Model, Sides, Speaker, distinct, load
from kwfast.api.result import Result
from kwfast.corpus.side import Side
from kwfast.errors import InputError, suggestion
from kwfast.extractors.front_ends import NO_TALKERS
from kwfast.formats.text import PathLike, file_version
from kwfast.recipes.files import Parts
from kwfast.scoring.enrolment import Enrolments, trained
from kwfast.segmentation.turns import Turn
from kwfast.store.ownership import files_of_kind
from kwfast.store.ragged import join, take
from kwfast.store.records import IDENTITY_PATTERN, read_outline, read_record, write_record
from kwfast.store.schema import LIST_FILE, MODEL_FILE

_BATCH = 32  # speakers trained, or recordings searched for, at a time

Existing = Literal["refuse", "add", "replace"]


class WatchList:
    """Opens the list at `path`. To start one, give its `model`: the list keeps a copy of it beside its own file.

    >>> callers = WatchList("callers.h5", model)
    >>> callers.enroll("alice", [Side("a1.wav"), Side("a2.wav")])
    >>> callers.identify(Side("call.wav"), false_alarm_rate=0.01).name
    """

    def __init__(self, path: PathLike, model: Model | None = None, *, parts: Parts | None = None) -> None:
        self.path, self._parts = Path(path).resolve(), parts
        self._version: tuple | None = None
        self._reading = threading.Lock()
        if model is not None and not self.path.exists():
            self._held = model, ListContents(model.identity, {}, None)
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
        return model_path(self.path, self.model.identity)

    @property
    def names(self) -> list[str]:
        return list(self._state[1].sources)

    def sources(self, name: str) -> list[Source]:
        return self._state[1].sources[self._known(name)]

    def speaker(self, name: str) -> Speaker:
        model, listed = self._state
        number = list(listed.sources).index(self._known(name))
        assert listed.enrolments is not None
        return Speaker(take(listed.enrolments, [number]), model.voiceprint_identity)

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
            if old.voiceprint_identity == model.voiceprint_identity:
                self._write(model, ListContents(model.identity, listed.sources, listed.enrolments))
                return {}
            speakers, failures = {}, {}
            for name, sources in listed.sources.items():
                try:
                    sides = [source.side() for source in sources]
                    for side in sides:
                        model.front_ends.check(side)
                    speakers[name] = sides
                except InputError as error:
                    failures[name] = str(error)
            if failures and not drop:
                reasons = "".join(f"\n  {name!r}: {reason}" for name, reason in failures.items())
                raise InputError(f"is unchanged, because these speakers cannot be enrolled again:{reasons}", self.path)
            self._write(model, _enrolled(model, ListContents(model.identity, {}, None), speakers))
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
        model, listed = self._searchable()
        batches = (model.utterances(sides[first : first + _BATCH]) for first in range(0, len(sides), _BATCH))
        return [answer for batch in batches for answer in search(model, listed, batch, false_alarm_rate, top)]

    def talkers(self, side: Side, *, false_alarm_rate: float = 0.01) -> list[Turn]:
        """As `Model.talkers`, with a listed speaker's name in place of the number of each one who is recognised.

        `false_alarm_rate` is the share of unlisted talkers who may be given a name.
        """
        model, listed = self._searchable()
        (whole,) = model.utterances([side])
        if whole.turns is None:
            raise InputError(NO_TALKERS)
        voices = [model.front_ends.of_talker(whole, number + 1) for number in range(whole.turns.count)]
        names = [answer.name for answer in search(model, listed, voices, false_alarm_rate, top=1)] if voices else []
        turns = whole.turns.listed(side.start)
        return [turn._replace(talker=names[int(turn.talker) - 1] or turn.talker) for turn in turns]

    def _searchable(self) -> tuple[Model, ListContents]:
        if not (state := self._state)[1].sources:
            raise InputError("lists nobody yet", self.path)
        return state

    @property
    def _state(self) -> tuple[Model, ListContents]:
        """As the file stands now, whoever wrote it last."""
        with self._reading:
            if self.path.exists() and file_version(self.path) != self._version:
                self._read(self._held[0])
            return self._held

    def _known(self, name: str) -> str:
        if name not in self:
            raise InputError(f"does not list {name!r}{suggestion(str(name), self.names)}", self.path)
        return name

    def _read(self, model: Model | None) -> None:
        version, listed = file_version(self.path), read_record(self.path, LIST_FILE, ListContents)
        if model is None or model.identity != listed.model:
            if not (path := model_path(self.path, listed.model)).exists():
                raise InputError(f"needs its model, {path.name}, beside it", self.path)
            model = load(path, parts=self._parts)
            self._check_copy(model.identity, listed.model)
        self._held, self._version = (model, listed), version

    def _check_copy(self, found: str, expected: str) -> None:
        if found != expected:
            cure = f"put model {expected} back, from a backup or the run that made it"
            raise InputError(f"holds another model ({found}); {cure}", model_path(self.path, expected))

    @contextmanager
    def _updating(self) -> Iterator[tuple[Model, ListContents]]:
        with updating(self.path):
            yield self._state

    def _write(self, model: Model, listed: ListContents) -> None:
        if not (own := model_path(self.path, model.identity)).exists():
            model.save(own)
        self._check_copy(read_outline(own, MODEL_FILE)["identity"], model.identity)
        copies = files_of_kind(self.path.parent, f"{escape(self.path.name)}.model-{IDENTITY_PATTERN}.h5", MODEL_FILE)
        write_record(self.path, LIST_FILE, listed)
        self._held, self._version = (model, listed), file_version(self.path)
        for path in copies:
            if path != own and path == model_path(self.path, read_outline(path, MODEL_FILE)["identity"]):
                path.unlink()


def _enrolled(model: Model, listed: ListContents, speakers: Mapping[str, list[Side]]) -> ListContents:
    """The list with these speakers' sides added."""
    numbers, sources = {name: number for number, name in enumerate(listed.sources)}, {}

    def untrained(name: str) -> Enrolments:
        earlier = listed.sources.get(name, [])
        given = [(side, Source.of(side)) for side in speakers[name]]
        new = [(side, source) for side, source in given if all(source.digest != each.digest for each in earlier)]
        sources[name] = [*earlier, *(source for _, source in new)]
        known = take(listed.enrolments.untrained(), [numbers[name]]) if earlier and listed.enrolments else None
        speaker = known if known and not new else model.untrained_speaker([side for side, _ in new], known)
        if not speaker.quality["seconds"].values.any():
            raise InputError(f"no speech was found in the recordings of {name!r}")
        return speaker

    names, others = list(speakers), listed.without(set(speakers))
    batches = [others.enrolments] if others.enrolments else []
    for first in range(0, len(names), _BATCH):
        batches.append(trained(model, join([untrained(name) for name in names[first : first + _BATCH]])))
    return ListContents(model.identity, others.sources | sources, join(batches) if batches else None)
