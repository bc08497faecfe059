"""The commands that work on single recordings and on watch-lists."""

import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated, Any

import typer

import kwfast
from kwfast.cli.options import Json, pairs
from kwfast.cli.printing import echo, print_table
from kwfast.cli.recordings import (
    Channels,
    EnrolledWords,
    Information,
    OfEnrolled,
    Segments,
    Talkers,
    WordFiles,
    sides_of,
)

if TYPE_CHECKING:
    from kwfast.api.result import Result

WatchList = Annotated[Path, typer.Argument(help="A watch-list file.", metavar="LIST")]
_SHOWN_WORDS = 5  # for, and against


def enroll(
    watch_list: WatchList,
    name: Annotated[str | None, typer.Argument(help="The speaker's name.")] = None,
    recordings: Annotated[list[Path] | None, typer.Argument(help="Their recordings.")] = None,
    model: Annotated[Path | None, typer.Option(help="The model, for a new list. The list keeps a copy.")] = None,
    corpus: Annotated[Path | None, typer.Option(help="Enrol every speaker of this corpus, in place of NAME.")] = None,
    only: Annotated[str | None, typer.Option("--set", help="With --corpus: the speakers of this set alone.")] = None,
    add: Annotated[bool, typer.Option("--add", help="Add to the sides of a speaker who is listed.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the sides of a speaker who is listed.")] = False,
    words: WordFiles = None,
    channel: Channels = None,
    talker: Talkers = None,
    segments: Segments = None,
    info: Information = None,
) -> None:
    """Enrol a speaker on a watch-list."""
    if add and replace:
        raise typer.BadParameter("choose one", param_hint="--add and --replace")
    if bool(corpus) == bool(name) or bool(name) != bool(recordings):
        raise typer.BadParameter("give a NAME and their RECORDINGS, or else --corpus")
    if model is None and not watch_list.exists():
        raise kwfast.InputError("does not exist; give --model to start a list", watch_list)
    speakers: dict[str, list[kwfast.Side]] = {}
    if name and recordings:
        speakers[name] = sides_of(recordings, words, channel, talker, segments, pairs(info, "--info"))
    elif corpus:
        from kwfast.corpus.checks import checked_corpus

        for entry in checked_corpus(corpus)[0].select(only):
            if entry.speaker:
                speakers.setdefault(entry.speaker, []).append(entry.side)
        if not speakers:
            raise kwfast.InputError(f"has no speakers{f' in the set {only!r}' if only else ''}", corpus)
    listed = kwfast.WatchList(watch_list, kwfast.load(model) if model else None)
    listed.enroll_many(speakers, existing="add" if add else "replace" if replace else "refuse")
    echo(f"Enrolled {name or f'{len(speakers):,} speakers'}. {watch_list} lists {len(listed):,}.")


def rebuild(
    watch_list: WatchList,
    model: Annotated[Path, typer.Argument(help="The new model.")],
    drop: Annotated[bool, typer.Option("--drop", help="Leave out the speakers who cannot be enrolled again.")] = False,
) -> None:
    """Move a watch-list to another model, enrolling its speakers again from their files."""
    listed = kwfast.WatchList(watch_list)
    for name, reason in listed.rebuild(kwfast.load(model), drop=drop).items():
        echo(f"Dropped {name!r}: {reason}")
    echo(f"{watch_list} lists {len(listed):,}, for model {listed.model.identity}.")


def verify(
    source: Annotated[Path, typer.Argument(help="A model, or a watch-list.", metavar="MODEL|LIST")],
    recording: Annotated[Path, typer.Argument(help="The recording in question.")],
    name: Annotated[str | None, typer.Option(help="The listed speaker to compare it with.")] = None,
    enroll: Annotated[
        list[Path] | None, typer.Option(help="Or a recording of the known speaker. Repeatable.", metavar="FILE")
    ] = None,
    words: WordFiles = None,
    enroll_words: EnrolledWords = None,
    channel: Channels = None,
    enroll_channel: OfEnrolled = None,
    talker: Talkers = None,
    enroll_talker: OfEnrolled = None,
    segments: Segments = None,
    enroll_segments: OfEnrolled = None,
    info: Information = None,
    enroll_info: Annotated[
        list[str] | None, typer.Option(help="The same for all the --enroll recordings.", metavar="NAME=VALUE")
    ] = None,
    p_target: Annotated[
        float | None, typer.Option(help="The prior probability of a match. It gives a decision.")
    ] = None,
    c_miss: Annotated[float, typer.Option(help="The cost of a miss, for the decision.")] = 1.0,
    c_fa: Annotated[float, typer.Option(help="The cost of a false accept, for the decision.")] = 1.0,
    all_words: Annotated[
        bool, typer.Option("--all-words", help="Show every word's share, not just the largest.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say how strongly a recording points to a known speaker, and which words do."""
    from kwfast.api.list_file import Source
    from kwfast.store.ownership import kind_of
    from kwfast.store.schema import LIST_FILE

    if bool(name) == bool(enroll):
        raise typer.BadParameter("give one of them", param_hint="--name and --enroll")
    (test,) = sides_of([recording], words, channel, talker, segments, pairs(info, "--info"))
    if name:
        listed = kwfast.WatchList(source)
        model, speaker, sources = listed.model, listed.speaker(name), listed.sources(name)
    else:
        Thread(target=import_module, args=["scipy.linalg"]).start()  # enrolling needs it; the model loads meanwhile
        information = pairs(enroll_info, "--enroll-info")
        known = sides_of(enroll or [], enroll_words, enroll_channel, enroll_talker, enroll_segments, information)
        model = kwfast.WatchList(source).model if kind_of(source) == LIST_FILE else kwfast.load(source)
        speaker, sources = model.enroll(known), list(map(Source.of, known))
    result = model.verify(speaker, test)
    decision: dict[str, Any] = {}
    if p_target is not None:
        accepted = result.accepts(p_target, c_miss=c_miss, c_fa=c_fa)
        decision = {
            "decision": "accept" if accepted else "reject",
            "p_target": p_target,
            "c_miss": c_miss,
            "c_fa": c_fa,
        }
    if as_json:
        record = {
            "model": model.identity,
            "version": kwfast.__version__,
            "inputs": {"enrolment": [each.as_dict() for each in sources], "test": Source.of(test).as_dict()},
        }
        echo(json.dumps(result.as_dict() | decision | record, indent=2))
    else:
        _print_result(result, decision, all_words)


def _print_result(result: "Result", decision: dict[str, Any], all_words: bool) -> None:
    low, high = result.interval
    if not result.usable:
        echo(f"No evidence ({result.reason}): the llr is 0")
    elif result.qualifier:
        end = f"from {low:+.2f} up" if result.qualifier == "at least" else f"from {high:+.2f} down"
        terms = f"natural log; calibration can support no more; 95% interval {end}"
        echo(f"llr {result.llr:+.2f} {result.qualifier} ({terms}); log10 LR {result.log10_lr:+.2f} {result.qualifier}")
    else:
        terms = f"natural log; 95% interval {low:+.2f} to {high:+.2f}"
        echo(f"llr {result.llr:+.2f} ({terms}); log10 LR {result.log10_lr:+.2f}")
    echo(f"Speech used: {result.enrolled_seconds:.1f} s enrolled, {result.test_seconds:.1f} s tested")
    if decision:
        echo("Decision: {decision}, at p_target {p_target:g}, c_miss {c_miss:g}, c_fa {c_fa:g}".format(**decision))
    for warning in result.warnings:
        echo(f"Warning: {warning}")
    if not result.usable:
        return
    shown, others = result.evidence, []
    if not all_words and len(shown) > 2 * _SHOWN_WORDS:
        ranked = sorted(shown, key=lambda word: -word.share)
        shown, others = ranked[:_SHOWN_WORDS] + ranked[-_SHOWN_WORDS:], ranked[_SHOWN_WORDS:-_SHOWN_WORDS]
    rest = ({f"{len(others)} other words": sum(word.share for word in others)} if others else {}) | result.remainder
    rows = [[word.word, f"{word.start:.2f}", f"{word.end:.2f}", f"{word.share:+.3f}"] for word in shown]
    echo()
    print_table(
        [
            ["word", "start", "end", "share"],
            *rows,
            *([f"({name})", "", "", f"{share:+.3f}"] for name, share in rest.items()),
        ]
    )


def identify(
    watch_list: WatchList,
    recordings: Annotated[list[Path], typer.Argument(help="One or more recordings, each of one caller.")],
    false_alarm_rate: Annotated[float, typer.Option(help="The share of unlisted callers who may be named.")] = 0.01,
    top: Annotated[int, typer.Option(min=1, help="How many candidates to show.")] = 5,
    words: WordFiles = None,
    channel: Channels = None,
    talker: Talkers = None,
    segments: Segments = None,
    info: Information = None,
    as_json: Json = False,
) -> None:
    """Rank a watch-list for each recording, and name the caller or say "none of them"."""
    sides = sides_of(recordings, words, channel, talker, segments, pairs(info, "--info"))
    answers = kwfast.WatchList(watch_list).identify(sides, false_alarm_rate=false_alarm_rate, top=top)
    if as_json:
        records = [
            {"recording": str(path)} | asdict(answer) | {"candidates": [each._asdict() for each in answer.candidates]}
            for path, answer in zip(recordings, answers, strict=True)
        ]
        echo(json.dumps(records, indent=2))
        return
    for path, answer in zip(recordings, answers, strict=True):
        terms = f"threshold {answer.threshold:+.2f}, for false alarms on {false_alarm_rate:g} of calls"
        echo(f"{path}: {answer.name or ('none of them' if answer.usable else 'no evidence')} ({terms})")
        print_table([[f"  {name}", f"{llr:+.2f}"] for name, llr in answer.candidates])
        for warning in answer.warnings:
            echo(f"  Warning: {warning}")


def forget(
    speaker: Annotated[str, typer.Argument(help="Their name on a list, or their speaker id in the corpus.")],
    paths: Annotated[list[Path], typer.Argument(help="Watch-lists, folders of runs, and models to check.")],
) -> None:
    """Remove a speaker's bytes from lists, stores, caches and score tables. Your corpus is left as it is."""
    done = kwfast.forget(speaker, paths)
    echo("\n".join(done.summary() + ["No model among these needs retraining."] * (not done.retrain)))
