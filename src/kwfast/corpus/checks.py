"""Finding every problem of a corpus at once, from its lists and the headers of its recordings."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import polars as pl

from kwfast.corpus.corpus import SETS, Corpus, Entry, Protocol
from kwfast.corpus.reading import SIDES, WORDS, CorpusReader
from kwfast.corpus.recordings import recording_keys
from kwfast.corpus.words import NOT_A_WORD, Words, normalise_word
from kwfast.errors import InputError
from kwfast.formats.problems import Problem, Report
from kwfast.formats.tables import Table
from kwfast.formats.text import PathLike, file_status

_MOST_SHOWN = 50  # problems in one error


def check_corpus(
    corpus: PathLike | Corpus, left_out: dict[str, list[str]] | None = None
) -> tuple[Corpus | None, list[Problem]]:
    """The corpus, as far as it could be read, and its problems. No lazy side is loaded.

    A problem that names a side goes away when `corpus.without` leaves that side out. Words that will go unused are
    no problem; they are named in `left_out`, by reason.
    """
    problems: list[Problem] = []
    reader = None
    if not isinstance(corpus, Corpus):
        reader = CorpusReader(Path(corpus), problems.append)
        try:
            corpus = reader.read()
        except InputError as error:
            return None, [*problems, Problem(str(error))]

    def report(entry: Entry, message: object, *, curable: bool = True) -> None:
        path, line = (reader.folder / SIDES, reader.lines[entry.id]) if reader else (None, None)
        problems.append(Problem(f"side {entry.id!r}: {message}", path, line, entry.id if curable else None))

    entries = list(corpus.entries.values())
    untimed = _check_sides(entries, report)
    if left_out is not None:
        found = {"sides with words whose times are missing or impossible": untimed}
        found[f"recordings in {WORDS} that are no side's"] = reader.strangers if reader else []
        left_out |= {reason: names for reason, names in found.items() if names and reason not in left_out}
    for entry, message in [*_speakers_in_two_sets(entries), *_recordings_in_two_sets(entries)]:
        report(entry, message, curable=False)
    for name, protocols in corpus.conditions.items():
        for set_name, protocol in protocols.items():
            tables = reader.tables[name, set_name] if reader else _tables(corpus, name, set_name, problems.append)
            if tables:
                _check_protocol(corpus, protocol, set_name, *tables)
    return corpus, problems


def checked_corpus(source: PathLike | Corpus, *, skip_bad: bool = False) -> tuple[Corpus, dict[str, str]]:
    """The corpus and each bad side's problem. Any problem is an error, unless `skip_bad` and it lies in one side."""
    corpus, problems = check_corpus(source)
    fatal = [problem for problem in problems if not (skip_bad and problem.side)]
    if corpus is None or fatal:
        lines = [str(problem) for problem in fatal[:_MOST_SHOWN]]
        if len(fatal) > _MOST_SHOWN:
            lines.append(f"and {len(fatal) - _MOST_SHOWN:,} more problems, which `kwfast check` lists")
        if all(problem.side for problem in fatal):
            lines.append("--skip-bad (skip_bad=True) leaves such sides out")
        raise InputError("\n".join(lines))
    return corpus, {problem.side: str(problem) for problem in problems if problem.side}


def _check_sides(entries: list[Entry], report: Callable[[Entry, object], None]) -> list[str]:
    """Returns the sides that lose words, each with how many."""
    widths, untimed = {}, []
    for entry in entries:
        side = entry.side
        if entry.set == "dev" and not entry.speaker:
            report(entry, "a dev side needs a speaker")
        if side.is_lazy:
            continue
        try:
            duration = side.duration()
            if (words := side.read_words(duration)) is not None and words.skipped and (written := side.transcript()):
                lost = words.skipped - sum(normalise_word(word) == NOT_A_WORD for word in written.text)
                untimed += [f"{entry.id} loses {lost:,}"] * (lost > 0)
            if not side.has_words:
                side.read_text()
            if side.has_features:
                widths[entry.id] = side.open_features().shape[1]
            if side.lattice_path:
                file_status(side.lattice_path)
        except InputError as error:
            report(entry, error)
    usual = mode(widths.values()) if widths else None
    for entry in entries:
        if widths.get(entry.id, usual) != usual:
            report(entry, f"its features have {widths[entry.id]} dimensions, and most sides' have {usual}")
    return untimed


def _speakers_in_two_sets(entries: list[Entry]) -> Iterator[tuple[Entry, str]]:
    firsts: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        if entry.speaker:
            firsts[entry.speaker].setdefault(entry.set, entry)
    for speaker, by_set in firsts.items():
        first, *others = by_set.values()
        for entry in others:
            yield entry, f"the speaker {speaker!r} is in two sets: {entry.set}, and {first.set} (side {first.id!r})"


def _recordings_in_two_sets(entries: list[Entry]) -> Iterator[tuple[Entry, str]]:
    """The two channels of a call, excerpts that do not overlap and different talkers may lie in different sets."""
    groups = defaultdict(list)
    for entry, key in zip(entries, recording_keys([entry.side for entry in entries]), strict=True):
        groups[key, entry.side.channel or 0, entry.side.talker].append(entry)
    for group in groups.values():
        latest: dict[str, tuple[float, Entry]] = {}  # each set's side that ends last so far
        for entry in sorted(group, key=lambda entry: entry.side.start):
            for end, other in latest.values():
                if other.set != entry.set and entry.side.start < end:
                    yield entry, f"its recording is in two sets: {entry.set}, and {other.set} (side {other.id!r})"
            if (end := entry.side.end or math.inf) > latest.get(entry.set, (0.0,))[0]:
                latest[entry.set] = end, entry


def _tables(corpus: Corpus, name: str, set_name: str, report: Report) -> tuple[Table, Table] | None:
    """The enrolments and trials of a protocol built in Python, as tables whose row numbers serve as line numbers."""
    protocol, place = corpus.conditions[name][set_name], f"condition {name!r}, {set_name}"
    wanted = {"model": pl.String, "side": pl.String, "is_target": pl.Boolean}
    if set_name not in SETS[1:] or any(protocol.trials.schema.get(column) != kind for column, kind in wanted.items()):
        report(Problem("needs the set dev or eval, and trials with text model and side and a Boolean is_target", place))
        return None
    frames = protocol.enrolment_pairs(), protocol.trials
    tables = []
    for kind, frame in zip(("enrolments", "trials"), frames, strict=True):
        table = Table(frame, pl.int_range(1, len(frame) + 1, eager=True), f"{place} {kind}", report)
        table.reject_unknown("model", frames[0]["model"], "the model {!r} has no sides")
        tables.append(table.reject_unknown("side", list(corpus.entries), "the side {!r} is not in the corpus"))
    return tables[0], tables[1]


def _check_protocol(corpus: Corpus, protocol: Protocol, set_name: str, enrolments: Table, trials: Table) -> None:
    foreign = pl.Series([entry.id for entry in corpus.entries.values() if entry.set != set_name], dtype=pl.String)
    for table in enrolments, trials:
        sides = table.frame["side"]
        table.reject(sides.is_in(foreign.implode()), f"the side {{!r}} is not in the {set_name} set", sides)
    if set_name != "dev":  # the labels and speakers of eval may be hidden or scrambled, as nothing is fitted on them
        return
    speaker_of = {entry.id: entry.speaker for entry in corpus.select("dev") if entry.speaker}
    owner_of = {model: speaker_of.get(sides[0]) for model, sides in protocol.enrolments.items() if sides}

    def speakers(table: Table) -> tuple[pl.Series, pl.Series]:
        owner = table.frame["model"].replace_strict(owner_of, default=None, return_dtype=pl.String)
        return owner, table.frame["side"].replace_strict(speaker_of, default=None, return_dtype=pl.String)

    owner, speaker = speakers(enrolments)
    enrolments.reject(owner != speaker, "the model is enrolled on two speakers, {!r} and {!r}", owner, speaker)
    owner, speaker = speakers(trials)
    message = "the label does not fit the speakers, {!r} and {!r}"
    trials.reject((owner == speaker) != trials.frame["is_target"], message, owner, speaker)
    trials.reject(trials.frame["is_target"].is_null(), "a dev trial needs a label")


class Coverage(NamedTuple):
    """How often one keyword is said."""

    keyword: str
    tokens: int
    background_tokens: int
    sides: int  # that have it at least once
    seconds: float


def keyword_coverage(corpus: Corpus, keywords: Iterable[str] | None = None, *, count: int = 20) -> list[Coverage]:
    """The coverage of each keyword, which may be a phrase, or else of the `count` most frequent words.

    Sides whose words cannot be read count as having none, and plain text has no seconds.
    """
    wanted = None if keywords is None else dict.fromkeys(map(normalise_word, keywords))
    lengths = {1} | {keyword.count(" ") + 1 for keyword in wanted or ()}
    totals: dict[str, list] = defaultdict(lambda: [0, 0, 0, 0.0])
    for entry in corpus.entries.values():
        try:
            words = entry.side.read_words(1e9) if entry.side.has_words else Words.untimed(entry.side.read_text())
        except InputError:
            continue
        seen = set()
        for phrase, seconds in _phrases(words, lengths) if words else ():
            if wanted is None or phrase in wanted:
                total = totals[phrase]
                total[0] += 1
                total[1] += entry.set == "background"
                total[2] += phrase not in seen
                total[3] += seconds
                seen.add(phrase)
    chosen = sorted(totals, key=lambda word: (-totals[word][0], word))[:count] if wanted is None else wanted
    return [Coverage(keyword, *totals[keyword]) for keyword in chosen]


def _phrases(words: Words, lengths: Iterable[int]) -> Iterator[tuple[str, float]]:
    start, end, follows = words.start.tolist(), words.end.tolist(), words.follows.tolist()
    for length in lengths:
        for first, last in enumerate(range(length - 1, len(words))):
            if all(follows[first + 1 : last + 1]):
                yield " ".join(words.text[first : last + 1]), end[last] - start[first]
