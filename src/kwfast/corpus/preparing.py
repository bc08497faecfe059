"""Making a corpus folder from the files that users have."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from statistics import median_low

import numpy as np
import polars as pl

from kwfast.corpus.corpus import SETS, Entry, Protocol
from kwfast.corpus.lexicon import read_lexicon
from kwfast.corpus.protocols import make_protocol
from kwfast.corpus.reading import CONDITIONS, LEFT_OUT, WORDS, entry_from_row, strangers
from kwfast.corpus.sets import SPLITS, share_out, six_splits, speakers_of
from kwfast.corpus.shared_words import WordFinder
from kwfast.corpus.side import Side
from kwfast.corpus.sources.draft import Draft
from kwfast.corpus.sources.information import add_information
from kwfast.corpus.sources.layouts import read_source
from kwfast.corpus.sources.word_files import find_text_files, find_word_files
from kwfast.corpus.writing import refuse_to_overwrite, write_corpus
from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_text
from kwfast.formats.transcript import Transcript, Transcripts
from kwfast.formats.word_times import read_word_times

USUAL_CONDITIONS = {"short": 1, "multi": 3}  # enrolment sides for each model
SPLIT_CONDITIONS = {"1-side": 1, "2-sides": 2, "4-sides": 4, "8-sides": 8, "16-sides": 16}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `kwfast prepare`, which its help explains."""

    words: Path | None = None
    lexicon: Path | None = None
    information: Sequence[Path] = ()
    trials: Path | None = None
    background: Path | None = None
    channel: str | None = None
    tested_splits: Sequence[int] = ()  # asks for the 2004 paper's protocol; the first is dev
    same_session: bool = False
    seed: int = 0
    replace: bool = False


def prepare_corpus(source: PathLike, out: PathLike, options: Options | None = None) -> list[str]:
    """Write the corpus folder `out`, and return notes on what was decided. Recordings stay where they are.

    Whatever of the source the corpus lacks is listed in its left-out.tsv.
    """
    source, out, options = Path(source).absolute(), Path(out), options or Options()
    if not options.replace:
        refuse_to_overwrite(out)
    layout, draft = read_source(source)
    notes = draft.notes
    notes.insert(0, f"Read {len(draft.rows):,} sides from {layout}.")
    for table in options.information:
        add_information(draft, table)
    find_word_files(draft, source, options.words and options.words.absolute())
    find_text_files(draft)
    if options.trials:
        _replace_trials(draft, "--trials")
        draft.add_trials(options.trials)
    if options.channel:
        for row in draft.rows.values():
            row.setdefault("channel", options.channel)
    given = [path.absolute() for path in (*options.information, options.trials, options.lexicon) if path]
    draft.account_for_files([*given, out.absolute() / LEFT_OUT, *out.absolute().glob(f"{CONDITIONS}/*/*")])
    if options.background:
        _add_background(draft, options.background)
    draft.rows = dict(sorted(draft.rows.items()))

    if options.tested_splits:
        _assign_splits(draft, options)
    else:
        notes += _assign_sets(draft, options)
    entries = _entries(draft)
    conditions = _conditions(draft, entries, options)
    words = _shared_words(draft, {entry.id: entry.side for entry in entries}, out)
    if lexicon := options.lexicon or draft.lexicon:
        read_lexicon(lexicon, lambda problem: None)  # one past its limits is refused before anything is written
    lexicon_text = read_text(lexicon) if lexicon else None
    return notes + write_corpus(out, draft.rows.values(), conditions, words, lexicon_text, draft.left_out)


def _replace_trials(draft: Draft, option: str) -> None:
    if draft.conditions:
        draft.notes.append(f"{option} takes the place of the source's conditions: {', '.join(draft.conditions)}.")
    draft.conditions.clear()


def _entries(draft: Draft) -> list[Entry]:
    entries = []
    for side_id, row in draft.rows.items():
        try:
            "".join(map(str, row.values())).encode()  # fails on a file name that is not UTF-8
            entries.append(entry_from_row({"set": "background", **row}, Path()))
        except UnicodeEncodeError as error:
            raise InputError(f"side {side_id!a}: the name of its file is not UTF-8; rename it") from error
        except InputError as error:
            raise InputError(f"side {side_id!r}: {error}") from error
    return entries


def _add_background(draft: Draft, corpus: Path) -> None:
    _, other = read_source(corpus.absolute())
    find_word_files(other, corpus.absolute(), None)
    find_text_files(other)
    other.account_for_files()
    for row in draft.rows.values():
        row.setdefault("set", "eval")
    for side_id, row in other.rows.items():
        if row.setdefault("set", "background").lower() != "eval":
            draft.add(side_id, corpus, **row)
        else:
            other.leave_out("eval sides of --background", [side_id])
    for reason, names in other.left_out.items():
        draft.leave_out(reason, names)
    draft.notes += other.notes
    draft.words |= other.words
    draft.word_files += other.word_files
    draft.aliases |= other.aliases
    draft.lexicon = draft.lexicon or other.lexicon


def _assign_sets(draft: Draft, options: Options) -> Iterator[str]:
    """Keep the sets that the source gives or that its trials imply, and fill the others with whole speakers."""
    rows = draft.rows
    for protocol in chain.from_iterable(draft.conditions.values()):
        for side_id in {*protocol.enrolment_pairs()["side"], *protocol.trials["side"].unique()}:
            if side_id not in rows:
                raise InputError(f"the trials name a side {side_id!r} that the source does not list")
            rows[side_id].setdefault("set", "eval")
    set_of = {row["speaker"]: row["set"] for row in rows.values() if "speaker" in row and "set" in row}
    for row in rows.values():
        implied = set_of.get(row["speaker"]) if "speaker" in row else "background"
        if stated := row.get("set") or implied:
            row["set"] = stated.lower()

    entries, present = _entries(draft), {row.get("set") for row in rows.values()}
    placed = {rows[side_id].get("speaker") for side_id in draft.placed} - {None}
    free = [entry for entry in entries if entry.id not in draft.placed and entry.speaker not in placed]
    movable = [entry for entry in free if "set" not in rows[entry.id]]
    missing = [name for name in SETS if name not in present]
    if missing and draft.placed and not any(entry.speaker and entry.set == "background" for entry in free):
        yield f"The sets are as --information gives them, with no {' or '.join(missing)} set."
        return
    if missing and "background" in present:
        movable, missing = [entry for entry in free if entry.set == "background"], ["background", *missing]
        if movable and any("set" in rows[entry.id] and entry.speaker for entry in movable):
            yield f"The source has no {' or '.join(missing[1:])} set, so background speakers were moved there."
    elif missing and not movable:
        movable, missing = entries, list(SETS)
        yield "The source has no background, so its speakers were shared among all sets; --background avoids that."
    speakers = speakers_of(movable, may_share_sessions=options.same_session, seed=options.seed)
    if missing and not speakers:
        cure = "put each speaker's recordings in a folder, or give --information or --background"
        other = "`kwfast enroll` and `kwfast identify` take a flat folder as it is"
        raise InputError(f"the source has no {missing[-1]} set, nor known speakers to make one from: {cure}. {other}")
    keeps_background = "background" not in missing or any(rows[name]["set"] == "background" for name in draft.placed)
    chosen = share_out(speakers, missing, has_background=keeps_background)
    for entry in movable:
        if entry.speaker:
            rows[entry.id]["set"] = chosen[entry.speaker]


def _assign_splits(draft: Draft, options: Options) -> None:
    dev, *others = tested = options.tested_splits
    if not others or len({*tested}) < len(tested) or not {*tested} < {*range(1, SPLITS + 1)}:
        raise InputError(f"the tested splits must be two to five different numbers from 1 to {SPLITS}")
    if draft.placed:
        raise InputError("the six splits make their own sets, so --information cannot have a column `set`")
    if unknown := [side_id for side_id, row in draft.rows.items() if "speaker" not in row]:
        draft.rows = {side_id: row for side_id, row in draft.rows.items() if "speaker" in row}
        draft.leave_out("sides with no speaker, which fit no split", unknown)
    split_of = six_splits(speakers_of(_entries(draft), may_share_sessions=options.same_session, seed=options.seed))
    _replace_trials(draft, "--protocol")
    for row in draft.rows.values():
        split = split_of[row["speaker"]]
        row |= {"set": "dev" if split == dev else "eval" if split in others else "background", "split": str(split)}


def _conditions(draft: Draft, entries: list[Entry], options: Options) -> dict[str, dict[str, Protocol]]:
    """The source's trials within each set, and new ones for a set or a source that has none."""
    sizes = SPLIT_CONDITIONS if options.tested_splits else USUAL_CONDITIONS
    if draft.conditions:
        sizes = {
            name: median_low([len(sides) for each in given for sides in each.enrolments.values()] or [1])
            for name, given in draft.conditions.items()
        }
    conditions: dict[str, dict[str, Protocol]] = {}
    notes, tested = draft.notes, [name for name in SETS[1:] if any(entry.set == name for entry in entries)]
    for name, size in sizes.items():
        given, protocols = draft.conditions.get(name, []), {}
        for set_name in tested:
            protocol = _merged(given, [entry.id for entry in entries if entry.set != set_name])
            if not protocol:
                members = [entry for entry in entries if entry.set == set_name]
                protocol = make_protocol(members, size, seed=options.seed, may_share_sessions=options.same_session)
                if protocol.trials["is_target"].n_unique() < 2:
                    notes.append(f"The {set_name} set has too few speakers or sessions for the condition {name!r}.")
                    continue
            protocols[set_name] = protocol
        for each in given:
            lost = each.trials
            for protocol in protocols.values():
                lost = lost.join(protocol.trials, on=["model", "side"], how="anti", maintain_order="left")
            draft.leave_out(f"trials of {name!r} that are not within dev or eval", lost["model"] + " " + lost["side"])
        if protocols and (given or len(protocols) == len(tested)):
            conditions[name] = protocols
    if tested and not conditions:
        raise InputError(f"no trials could be made. {notes[-1]} --same-session lets trials stay within a session")
    return conditions


def _merged(protocols: list[Protocol], outside: list[str]) -> Protocol | None:
    enrolments: dict[str, tuple[str, ...]] = {}
    trimmed = (protocol.without(outside) for protocol in protocols)
    inside = [protocol for protocol in trimmed if len(protocol.trials)]
    for protocol in inside:
        for model, sides in protocol.enrolments.items():
            if enrolments.setdefault(model, sides) != sides:
                raise InputError(f"two of the source's lists enrol the model {model!r} on different sides")
    return Protocol(enrolments, pl.concat([each.trials for each in inside], how="diagonal")) if inside else None


def _shared_words(draft: Draft, sides: dict[str, Side], out: Path) -> dict[str, Iterable[tuple]]:
    """What goes into words.ctm: each side's part of the files that hold many sides' words."""
    if [path.resolve() for path in draft.word_files] == [(out / WORDS).resolve()] and not draft.words:
        return {}  # it is already in place
    finder, words = WordFinder(sides), dict[str, Iterable[tuple]]()
    for path in draft.word_files:
        transcripts = read_word_times(path, finder.exact)
        if not isinstance(transcripts, Transcripts):
            raise InputError("holds one recording's words; give a folder of such files, a CTM or an MLF", path)
        for side_id, side in sides.items():
            lacking = side_id not in words and not side.has_words
            if lacking and (found := finder.find(transcripts, side_id, draft.aliases.get(side_id, ()))):
                words[side_id] = _own_words(found, side)
        aliases = [name for side_id in sides for name, _ in draft.aliases.get(side_id, ())]
        draft.leave_out(f"recordings in {path.name} that are no side's", strangers(transcripts, sides, aliases))
    words = {name: own for name, own in draft.words.items() if name in sides and not sides[name].has_words} | words
    if draft.word_files and not words and not any(side.has_words for side in sides.values()):
        raise InputError("names no side or recording of the source", draft.word_files[0])
    return words


def _own_words(transcript: Transcript, side: Side) -> Iterator[tuple]:
    if not transcript.from_side_start and (side.start or side.end):
        first, last, middle = side.start, side.end or np.inf, (transcript.start + transcript.end) / 2
        start, end = (np.clip(times, first, last) - first for times in (transcript.start, transcript.end))
        return compress(replace(transcript, start=start, end=end).rows(), (middle >= first) & (middle < last))
    return transcript.rows()
