"""A corpus: sides with their speakers and sets, a lexicon, and the trials of each condition."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from kwfast.corpus.side import Side
from kwfast.errors import InputError, suggestion

SETS = ("background", "dev", "eval")
USES = ("models", "impostors", "nap", "cohort")


@dataclass(frozen=True)
class Entry:
    """A side in a corpus.

    Parameters
    ----------
    id : str
        Its name in trial lists and results.
    side : Side
        The recording.
    speaker : str
        Empty where unknown.
    set : "background", "dev" or "eval"
        Whether it is for training, for calibration or for reporting.
    use : set of str
        What a background side may serve: "models", "impostors", "nap" and "cohort". By default all.
    """

    id: str
    side: Side
    speaker: str = ""
    set: str = "background"
    use: frozenset[str] = frozenset(USES)

    def __post_init__(self) -> None:
        object.__setattr__(self, "use", frozenset([self.use] if isinstance(self.use, str) else self.use))
        if not (self.id and isinstance(self.id, str) and isinstance(self.speaker, str)):
            raise InputError(f"a side's id and speaker must be text, not {self.id!r} and {self.speaker!r}")
        if self.set not in SETS:
            raise InputError(f"the set {self.set!r} is unknown{suggestion(str(self.set), SETS)}")
        if unknown := sorted(self.use - {*USES}):
            raise InputError(f"the use {unknown[0]!r} is unknown{suggestion(unknown[0], USES)}")


@dataclass(frozen=True, eq=False)
class Protocol:
    """The speakers to enrol, and the trials to score.

    Parameters
    ----------
    enrolments : dict
        The ids of the sides that each model is enrolled on.
    trials : polars.DataFrame
        The columns `model`, `side` and `is_target`, which is null where the answer is unknown.
    """

    enrolments: dict[str, tuple[str, ...]]
    trials: pl.DataFrame

    def enrolment_pairs(self) -> pl.DataFrame:
        """The enrolments as the columns `model` and `side`."""
        pairs = [(model, side) for model, sides in self.enrolments.items() for side in sides]
        return pl.DataFrame(pairs, {"model": pl.String, "side": pl.String}, orient="row")

    def without(self, side_ids: Iterable[str]) -> "Protocol":
        """Leave out some sides, their trials, and the models that then have no side.

        Parameters
        ----------
        side_ids : iterable of str
            The sides to leave out.

        Returns
        -------
        Protocol
            A new one.
        """
        gone = set(side_ids)
        left = {model: tuple(side for side in sides if side not in gone) for model, sides in self.enrolments.items()}
        emptied = [model for model, sides in left.items() if not sides]
        trials = self.trials.filter(~pl.col("side").is_in(list(gone)), ~pl.col("model").is_in(emptied))
        return Protocol({model: sides for model, sides in left.items() if sides}, trials)


class Corpus:
    """Recordings with their speakers, and the trials to score.

    Parameters
    ----------
    entries : iterable of Entry
        The sides.
    lexicon : dict, optional
        The phones of each word.
    conditions : dict, optional
        `conditions[name][set]` is a `Protocol`.

    Examples
    --------
    >>> corpus = Corpus([Entry("a1", Side("a1.wav", words="a1.ctm"), speaker="alice")])
    """

    def __init__(
        self,
        entries: Iterable[Entry] | Mapping[str, Entry],
        lexicon: Mapping[str, tuple[str, ...]] | None = None,
        conditions: Mapping[str, Mapping[str, Protocol]] | None = None,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        for entry in entries.values() if isinstance(entries, Mapping) else entries:
            if entry.id in self.entries:
                raise InputError(f"the side {entry.id!r} is listed twice")
            self.entries[entry.id] = entry
        self.lexicon = dict(lexicon or {})
        self.conditions = {name: dict(protocols) for name, protocols in (conditions or {}).items()}

    def __repr__(self) -> str:
        return f"Corpus({len(self.entries)} sides, conditions {list(self.conditions)})"

    def select(self, set: str | None = None, use: str | None = None) -> list[Entry]:
        """Choose entries.

        Parameters
        ----------
        set, use : str, optional
            The set that they are in, and a use that they allow.

        Returns
        -------
        list of Entry
            In the corpus's order.
        """
        return [each for each in self.entries.values() if set in (None, each.set) and (use is None or use in each.use)]

    def without(self, side_ids: Iterable[str]) -> "Corpus":
        """Leave out some sides, their trials, and the models that then have no side.

        Parameters
        ----------
        side_ids : iterable of str
            The sides to leave out.

        Returns
        -------
        Corpus
            A new one.
        """
        gone = frozenset(side_ids)
        conditions = {
            name: {set_name: protocol.without(gone) for set_name, protocol in protocols.items()}
            for name, protocols in self.conditions.items()
        }
        return Corpus((entry for entry in self.entries.values() if entry.id not in gone), self.lexicon, conditions)
