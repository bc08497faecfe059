"""Enrolled speakers in a file of their own."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from glob import escape
from itertools import chain
from pathlib import Path
from typing import Literal, ParamSpec, TypeVar, overload

from kwfast.api.identification import NOBODY, Identification, search
from kwfast.api.list_file import ListFile, RebuiltError
from kwfast.api.list_rows import enrolled_again, enrolled_rows, recalibrated_rows, sides_of, sources_of, speakers_of
from kwfast.api.model import Model, Sides, Speaker, distinct, load
from kwfast.api.result import Result
from kwfast.api.roster import Roster
from kwfast.api.sources import Source
from kwfast.corpus.side import Side
from kwfast.errors import InputError, suggestion
from kwfast.extractors.front_ends import NO_TALKERS
from kwfast.formats.text import PathLike
from kwfast.recipes.files import Parts
from kwfast.segmentation.turns import Turn
from kwfast.store.list_tables import Row
from kwfast.store.ownership import files_of_kind
from kwfast.store.records import IDENTITY_PATTERN, read_outline
from kwfast.store.schema import MODEL_FILE

_BATCH = 32  # recordings searched for at a time

Existing = Literal["refuse", "add", "replace"]
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _following_rebuilds(method: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Start again if the list is moved to another model meanwhile."""

    @wraps(method)
    def repeated(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        while True:
            with suppress(RebuiltError):
                return method(*arguments, **options)

    return repeated


class WatchList:
    """Enrolled speakers in a file. Any number of threads and processes may search and update one list.

    Parameters
    ----------
    path : path
        The list's file.
    model : Model, optional
        Needed to start a list, which keeps a copy of it beside its own file.
    parts : dict, optional
        As for `load`.

    Examples
    --------
    >>> callers = WatchList("callers.db", model)
    >>> callers.enroll("alice", [Side("a1.wav"), Side("a2.wav")])
    >>> callers.identify(Side("call.wav"), false_alarm_rate=0.01).name
    """

    def __init__(self, path: PathLike, model: Model | None = None, *, parts: Parts | None = None) -> None:
        self.path, self._parts, self._loading = Path(path).resolve(), parts, threading.Lock()
        self._file = ListFile(self.path)
        if model is None or self._file.exists():
            with self._file.reading() as tables:
                identity = tables.model
            if model is not None and model.identity != identity:
                raise InputError("belongs to another model; open it without one, or rebuild it for this one", path)
            model = model or self._load(identity)
        self._roster = Roster(self._file, model)

    def __len__(self) -> int:
        if not self._file.exists():
            return 0
        with self._file.reading() as tables:
            return tables.size

    def __contains__(self, name: str) -> bool:
        return bool(self._ids([name]))

    @property
    def model(self) -> Model:
        """The model that the speakers are enrolled with."""
        return self._current().model

    @property
    def model_path(self) -> Path:
        """The list's own copy of its model. Move or back up the two files together."""
        return self._file.model_path(self.model.identity)

    @property
    def names(self) -> list[str]:
        """In the order in which they were last enrolled."""
        return list(dict.fromkeys(row.name for rows in self._file.batches("name") for row in rows.values()))

    def sources(self, name: str) -> list[Source]:
        """Tell what a speaker was enrolled on.

        Parameters
        ----------
        name : str
            A listed speaker.

        Returns
        -------
        list of Source
            The place and the hashes of each recording.
        """
        return sources_of(self._row(name, "sources"))

    def speaker(self, name: str) -> Speaker:
        """Read one speaker.

        Parameters
        ----------
        name : str
            A listed speaker.

        Returns
        -------
        Speaker
            For `Model.verify` and `Model.stream`.
        """
        return self._speaker(name)[1]

    def enroll(self, name: str, sides: Sides, *, existing: Existing = "refuse", keep_audio: bool = False) -> None:
        """Enrol one speaker.

        Parameters
        ----------
        name : str
            Any printable text.
        sides : Side or list of Side
            Their recordings.
        existing : "refuse", "add" or "replace"
            What to do if the name is listed already.
        keep_audio : bool
            Keep the recordings in the list, so that `rebuild` needs no files. Whoever can read the list can then hear
            them.
        """
        self.enroll_many({name: sides}, existing=existing, keep_audio=keep_audio)

    def enroll_many(
        self, speakers: Mapping[str, Sides], *, existing: Existing = "refuse", keep_audio: bool = False
    ) -> None:
        """Enrol several speakers in one update: all of them or, after an error, none.

        Parameters
        ----------
        speakers : dict
            The sides of each name.
        existing, keep_audio
            As for `enroll`.
        """
        if existing not in (choices := ("refuse", "add", "replace")):
            raise InputError(f"existing cannot be {existing!r}{suggestion(str(existing), choices)}")
        for name in speakers:
            if not (isinstance(name, str) and name.strip() and name.isprintable()):
                raise InputError(f"a speaker's name must be printable text, not {name!r}")
        sides = {name: distinct(given) for name, given in speakers.items()}
        while not self._try_enrolling(sides, existing, keep_audio):
            pass

    def forget(self, name: str) -> None:
        """Remove a speaker, and leave none of their bytes in the file.

        Parameters
        ----------
        name : str
            A listed speaker.
        """
        with self._file.held():
            if not (ids := self._ids([name])):
                raise self._unknown(name)
            self._file.update([ids[name]], [])

    def rebuild(self, model: Model, *, drop: bool = False) -> dict[str, str]:
        """Move the list to another model. If need be, speakers are enrolled again from kept audio or files.

        Parameters
        ----------
        model : Model
            The new one.
        drop : bool
            Leave out those who cannot be enrolled again. Otherwise an error names them, and nothing changes.

        Returns
        -------
        dict
            The reason for each name that was left out.
        """
        with self._file.held():
            old, failures = self.model, dict[str, str]()
            if old.voiceprint_identity == model.voiceprint_identity:
                batches = (recalibrated_rows(model, list(rows.values())) for rows in self._file.batches("audio"))
                rows: Iterator[Row] = chain.from_iterable(batches)
            else:
                failures = self._unfit_for(model)
                if failures and not drop:
                    reasons = "".join(f"\n  {name!r}: {reason}" for name, reason in failures.items())
                    message = f"is unchanged, because these speakers cannot be enrolled again:{reasons}"
                    raise InputError(message, self.path)
                rows = (enrolled_again(model, row) for row in self._whole_rows() if row.name not in failures)
            self._keep_copy(model)
            self._file.rewrite(model.identity, rows)
            self._roster = Roster(self._file, model)
            self._drop_other_copies(model)
            return failures

    def verify(self, name: str, side: Side) -> Result:
        """Compare a recording with a listed speaker.

        Parameters
        ----------
        name : str
            A listed speaker.
        side : Side
            The recording.

        Returns
        -------
        Result
            As from `Model.verify`.
        """
        model, speaker = self._speaker(name)
        return model.verify(speaker, side)

    @overload
    def identify(self, sides: Side, *, false_alarm_rate: float = ..., top: int = ...) -> Identification: ...
    @overload
    def identify(
        self, sides: Sequence[Side], *, false_alarm_rate: float = ..., top: int = ...
    ) -> list[Identification]: ...

    def identify(
        self, sides: Side | Sequence[Side], *, false_alarm_rate: float = 0.01, top: int = 5
    ) -> Identification | list[Identification]:
        """Rank the list for a recording, or for each of several.

        Parameters
        ----------
        sides : Side or list of Side
            The recordings, each of one call.
        false_alarm_rate : float
            The share of calls by unlisted speakers that may be given a name.
        top : int
            How many candidates to return.

        Returns
        -------
        Identification, or a list of them
            The `name`, or None, and the best `candidates` with their llrs.
        """
        if not isinstance(sides, Sequence) or isinstance(sides, str | bytes):
            return self.identify([sides], false_alarm_rate=false_alarm_rate, top=top)[0]
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}")
        batches = (sides[first : first + _BATCH] for first in range(0, len(sides), _BATCH))
        return [answer for batch in batches for answer in self._identify(batch, false_alarm_rate, top)]

    @_following_rebuilds
    def talkers(self, side: Side, *, false_alarm_rate: float = 0.01) -> list[Turn]:
        """Find who speaks when, and name the listed speakers.

        Parameters
        ----------
        side : Side
            The recording.
        false_alarm_rate : float
            The share of unlisted talkers who may be given a name.

        Returns
        -------
        list of Turn
            As from `Model.talkers`, with a name in place of the number of each one who is recognised.
        """
        roster = self._searchable()
        (whole,) = roster.model.utterances([side])
        if whole.turns is None:
            raise InputError(NO_TALKERS)
        voices = [roster.model.front_ends.of_talker(whole, number + 1) for number in range(whole.turns.count)]
        names = [answer.name for answer in search(roster, voices, false_alarm_rate, top=1)] if voices else []
        turns = whole.turns.listed(side.start)
        return [turn._replace(talker=names[int(turn.talker) - 1] or turn.talker) for turn in turns]

    @_following_rebuilds
    def _identify(self, sides: Sequence[Side], rate: float, top: int) -> list[Identification]:
        roster = self._searchable()
        return search(roster, roster.model.utterances(sides), rate, top)

    @_following_rebuilds
    def _speaker(self, name: str) -> tuple[Model, Speaker]:
        model = self.model
        enrolments = speakers_of(model, [self._row(name, "voiceprint", model.identity)])
        return model, Speaker(enrolments, model.voiceprint_identity)

    def _searchable(self) -> Roster:
        if not len(self):
            raise InputError(NOBODY, self.path)
        return self._current()

    def _current(self) -> Roster:
        """With the model that the file names now, whoever wrote it last."""
        with self._loading:
            if self._file.exists():
                with self._file.reading() as tables:
                    identity = tables.model
                if identity != self._roster.model.identity:
                    self._roster = Roster(self._file, self._load(identity))
            return self._roster

    def _ids(self, names: Iterable[str]) -> dict[str, int]:
        """Of those who are listed."""
        if not self._file.exists():
            return {}
        with self._file.reading() as tables:
            return {name: id for name in names if (id := tables.find(name)) is not None}

    def _row(self, name: str, through: str, model: str | None = None) -> Row:
        if self._file.exists():
            with self._file.reading(model) as tables:
                if (id := tables.find(name)) is not None:
                    return tables.rows([id], through)[id]
        raise self._unknown(name)

    def _unknown(self, name: str) -> InputError:
        some = [row.name for row in next(self._file.batches("name"), {}).values()]
        return InputError(f"does not list {name!r}{suggestion(str(name), some)}", self.path)

    @_following_rebuilds
    def _try_enrolling(self, speakers: dict[str, list[Side]], existing: Existing, keep_audio: bool) -> bool:
        """The slow work takes no lock, so it is in vain if another writer has meanwhile changed what it builds on."""
        model, ids, earlier = self.model, self._ids(speakers), {}
        if ids and existing == "refuse":
            message = f"lists {next(iter(ids))!r} already; say whether to add to their sides or replace them"
            raise InputError(message, self.path)
        if ids and existing == "add":
            with self._file.reading(model.identity) as tables:
                earlier = {row.name: row for row in tables.rows(ids.values(), "audio").values()}
        rows = list(enrolled_rows(model, speakers, earlier, keep_audio=keep_audio))
        with self._file.held():
            listed = self._ids(speakers)
            if self.model.identity != model.identity or (listed != ids and existing != "replace"):
                return False
            self._keep_copy(model)
            if self._file.exists():
                self._file.update(list(listed.values()), rows)
            else:
                self._file.rewrite(model.identity, rows)
            self._drop_other_copies(model)
            return True

    def _whole_rows(self) -> Iterator[Row]:
        return (row for rows in self._file.batches("audio") for row in rows.values())

    def _unfit_for(self, model: Model) -> dict[str, str]:
        """Why each of those who cannot be enrolled again cannot."""
        failures = {}
        for row in self._whole_rows():
            try:
                for side in sides_of(row):
                    model.front_ends.check(side)
            except InputError as error:
                failures[row.name] = str(error)
        return failures

    def _load(self, identity: str) -> Model:
        if not (path := self._file.model_path(identity)).exists():
            raise InputError(f"needs its model, {path.name}, beside it", self.path)
        model = load(path, parts=self._parts)
        self._check_copy(model.identity, identity)
        return model

    def _check_copy(self, found: str, expected: str) -> None:
        if found != expected:
            cure = f"put model {expected} back, from a backup or the run that made it"
            raise InputError(f"holds another model ({found}); {cure}", self._file.model_path(expected))

    def _keep_copy(self, model: Model) -> None:
        if not (own := self._file.model_path(model.identity)).exists():
            model.save(own)
        self._check_copy(read_outline(own, MODEL_FILE)["identity"], model.identity)

    def _drop_other_copies(self, model: Model) -> None:
        """The earlier model's, or one that a failed `rebuild` left."""
        own, pattern = self._file.model_path(model.identity), f"{escape(self.path.name)}.model-{IDENTITY_PATTERN}.h5"
        for path in files_of_kind(self.path.parent, pattern, MODEL_FILE):
            if path != own and path == self._file.model_path(read_outline(path, MODEL_FILE)["identity"]):
                path.unlink()
