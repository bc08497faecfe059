"""The commands that work on single recordings and on watch-lists."""

import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

import kwfast
from kwfast.cli.case_report import Population, Report, ReportAudio, compared, reopened
from kwfast.cli.options import Encoder, Json, Vectors, pairs
from kwfast.cli.printing import echo, print_table
from kwfast.cli.recordings import (
    Channels,
    EnrolledWords,
    Information,
    OfEnrolled,
    Segments,
    Talkers,
    Texts,
    WordFiles,
    print_left_out,
    recordings_in,
    sides_of,
    speakers_in,
)
from kwfast.cli.results import decision_of, print_evidence, print_json, print_result

WatchList = Annotated[Path, typer.Argument(help="A watch-list file.", metavar="LIST")]
PTarget = Annotated[float | None, typer.Option(help="The prior probability of a match. It gives a decision.")]
CMiss = Annotated[float, typer.Option(help="The cost of a miss, for the decision.")]
CFa = Annotated[float, typer.Option(help="The cost of a false accept, for the decision.")]


def compare(
    first: Annotated[Path, typer.Argument(help="A recording.", metavar="A")],
    second: Annotated[Path, typer.Argument(help="Another.", metavar="B")],
    words: WordFiles = None,
    text: Texts = None,
    channel: Channels = None,
    talker: Talkers = None,
    segments: Segments = None,
    p_target: PTarget = None,
    c_miss: CMiss = 1.0,
    c_fa: CFa = 1.0,
    report: Report = None,
    population: Population = "",
    audio: ReportAudio = True,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Say whether two recordings have the same speaker, with the pretrained model.

    Give --channel, --segments, --talker, --words or --text once for both recordings, or once for each.
    """
    from kwfast.api.sources import Source

    known, test = sides_of(
        [first, second], words or (None if talker else [Path("none")]), channel, talker, segments, {}, texts=text
    )
    model = kwfast.pretrained()
    result = compared(model, model.enroll(known), [known], test, report, population, audio)
    decision = decision_of(result, p_target, c_miss, c_fa)
    if as_json:
        print_json(result, decision, model, [Source.of(known)], Source.of(test))
    else:
        print_result(result, decision)


def enroll(
    watch_list: WatchList,
    name: Annotated[str | None, typer.Argument(help="The speaker's name; or, alone, as --corpus.")] = None,
    recordings: Annotated[list[Path] | None, typer.Argument(help="Their recordings, or a folder of them.")] = None,
    model: Annotated[Path | None, typer.Option(help="A new list's model, or `pretrained`. It is copied.")] = None,
    corpus: Annotated[
        Path | None, typer.Option(help="Enrol everyone in this corpus or folder. A recording at its top is a speaker.")
    ] = None,
    only: Annotated[str | None, typer.Option("--set", help="With --corpus: the speakers of this set alone.")] = None,
    add: Annotated[bool, typer.Option("--add", help="Add to the sides of a speaker who is listed.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the sides of a speaker who is listed.")] = False,
    keep_audio: Annotated[
        bool, typer.Option("--keep-audio", help="Keep the audio in the list, so that `rebuild` needs no files.")
    ] = False,
    words: WordFiles = None,
    text: Texts = None,
    channel: Channels = None,
    talker: Talkers = None,
    segments: Segments = None,
    info: Information = None,
    vectors: Vectors = None,
    encoder: Encoder = None,
) -> None:
    """Enrol a speaker on a watch-list."""
    if add and replace:
        raise typer.BadParameter("choose one", param_hint="--add and --replace")
    if name and not (recordings or corpus) and Path(name).is_dir():
        corpus, name = Path(name), None
    if bool(corpus) == bool(name) or bool(name) != bool(recordings):
        raise typer.BadParameter("give a NAME and their RECORDINGS, or else a folder or --corpus")
    if model is None and not watch_list.exists():
        raise kwfast.InputError(
            "does not exist; to start a list give --model, such as `--model pretrained`", watch_list
        )
    parts, information = pairs(vectors, "--vectors"), pairs(info, "--info")
    if corpus and (only or not corpus.is_dir() or (corpus / "sides.tsv").exists()):
        if words or text or channel or talker or segments or info:
            raise typer.BadParameter("a corpus gives its own words, texts, channels, talkers, segments and information")
        speakers = _corpus_speakers(corpus, only, named=bool(parts))
    else:
        files = speakers_in(corpus) if corpus else {str(name): recordings_in(recordings or [])}
        paths = [path for own in files.values() for path in own]
        sides = iter(sides_of(paths, words, channel, talker, segments, information, texts=text, named=bool(parts)))
        speakers = {speaker: [next(sides) for _ in own] for speaker, own in files.items()}
    listed = kwfast.WatchList(watch_list, kwfast.load(model, parts=parts) if model else None, parts=parts)
    listed.enroll_many(speakers, existing="add" if add else "replace" if replace else "refuse", keep_audio=keep_audio)
    echo(f"Enrolled {name or f'{len(speakers):,} speakers'}. {watch_list} lists {len(listed):,}.")


def _corpus_speakers(corpus: Path, only: str | None, *, named: bool) -> "dict[str, list[kwfast.Side]]":
    from kwfast.corpus.checks import checked_corpus

    speakers: dict[str, list[kwfast.Side]] = {}
    entries = checked_corpus(corpus)[0].select(only)
    for entry in entries:
        if named:
            entry.side.information = {**entry.side.information, "id": entry.id}
        if entry.speaker:
            speakers.setdefault(entry.speaker, []).append(entry.side)
    if not speakers:
        raise kwfast.InputError(f"has no speakers{f' in the set {only!r}' if only else ''}", corpus)
    if unknown := [entry.id for entry in entries if not entry.speaker]:
        print_left_out({"sides with no speaker": unknown}, err=True)
    return speakers


def rebuild(
    watch_list: WatchList,
    model: Annotated[Path, typer.Argument(help="The new model, or `pretrained`.")],
    drop: Annotated[bool, typer.Option("--drop", help="Leave out the speakers who cannot be enrolled again.")] = False,
    vectors: Vectors = None,
    encoder: Encoder = None,
) -> None:
    """Move a watch-list to another model, enrolling its speakers again from their files or their kept audio."""
    listed = kwfast.WatchList(watch_list)
    for name, reason in listed.rebuild(kwfast.load(model, parts=pairs(vectors, "--vectors")), drop=drop).items():
        echo(f"Dropped {name!r}: {reason}")
    echo(f"{watch_list} lists {len(listed):,}, for model {listed.model.identity}.")


def verify(
    source: Annotated[Path, typer.Argument(help="A model, `pretrained` or a watch-list.", metavar="MODEL|LIST")],
    recording: Annotated[Path, typer.Argument(help="The recording in question.")],
    name: Annotated[str | None, typer.Option(help="The listed speaker to compare it with.")] = None,
    enroll: Annotated[
        list[Path] | None,
        typer.Option(help="Or a recording of the known speaker, or a folder. Repeatable.", metavar="FILE"),
    ] = None,
    words: WordFiles = None,
    text: Texts = None,
    enroll_words: EnrolledWords = None,
    enroll_text: OfEnrolled = None,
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
    p_target: PTarget = None,
    c_miss: CMiss = 1.0,
    c_fa: CFa = 1.0,
    report: Report = None,
    population: Population = "",
    audio: ReportAudio = True,
    all_words: Annotated[bool, typer.Option("--all-words", help="Show the share of every word.")] = False,
    vectors: Vectors = None,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Say how strongly a recording points to a known speaker, and where."""
    from kwfast.api.sources import Source
    from kwfast.store.ownership import kind_of
    from kwfast.store.schema import LIST_FILE

    if bool(name) == bool(enroll):
        raise typer.BadParameter("give one of them", param_hint="--name and --enroll")
    parts = pairs(vectors, "--vectors")
    (test,) = sides_of(
        [recording], words, channel, talker, segments, pairs(info, "--info"), texts=text, named=bool(parts)
    )
    if name:
        listed = kwfast.WatchList(source, parts=parts)
        model, speaker, sources = listed.model, listed.speaker(name), listed.sources(name)
    else:
        Thread(target=import_module, args=["scipy.linalg"]).start()  # enrolling needs it; the model loads meanwhile
        information = pairs(enroll_info, "--enroll-info")
        known = sides_of(
            recordings_in(enroll or []),
            enroll_words,
            enroll_channel,
            enroll_talker,
            enroll_segments,
            information,
            texts=enroll_text,
            named=bool(parts),
        )
        is_list = kind_of(source) == LIST_FILE
        model = kwfast.WatchList(source, parts=parts).model if is_list else kwfast.load(source, parts=parts)
        speaker, sources = model.enroll(known), list(map(Source.of, known))
    shown = reopened(sources) if name and report else [] if name else known
    result = compared(model, speaker, shown, test, report, population, audio)
    decision = decision_of(result, p_target, c_miss, c_fa)
    if as_json:
        print_json(result, decision, model, sources, Source.of(test))
        return
    print_result(result, decision)
    if result.usable:
        print_evidence(result, all_words)


def identify(
    watch_list: WatchList,
    recordings: Annotated[list[Path], typer.Argument(help="Recordings, or folders of them.")],
    false_alarm_rate: Annotated[float, typer.Option(help="The share of unlisted callers who may be named.")] = 0.01,
    top: Annotated[int, typer.Option(min=1, help="How many candidates to show.")] = 5,
    words: WordFiles = None,
    text: Texts = None,
    channel: Channels = None,
    talker: Talkers = None,
    segments: Segments = None,
    info: Information = None,
    vectors: Vectors = None,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Rank a watch-list for each recording, and name the caller or say "none of them"."""
    parts, recordings = pairs(vectors, "--vectors"), recordings_in(recordings)
    sides = sides_of(recordings, words, channel, talker, segments, pairs(info, "--info"), texts=text, named=bool(parts))
    answers = kwfast.WatchList(watch_list, parts=parts).identify(sides, false_alarm_rate=false_alarm_rate, top=top)
    if as_json:
        records = [
            {"recording": str(path)}
            | asdict(answer)
            | {
                "candidates": [each._asdict() for each in answer.candidates],
                "talker": answer.talker and answer.talker._asdict(),
            }
            for path, answer in zip(recordings, answers, strict=True)
        ]
        echo(json.dumps(records, indent=2))
        return
    for path, answer in zip(recordings, answers, strict=True):
        terms = f"threshold {answer.threshold:+.2f}, for false alarms on {false_alarm_rate:g} of calls"
        echo(f"{path}: {answer.name or ('none of them' if answer.usable else 'no evidence')} ({terms})")
        print_table([[f"  {name}", f"{llr:+.2f}"] for name, llr in answer.candidates])
        if answer.talker:
            echo(f"  The likest is {answer.talker}")
        for warning in answer.warnings:
            echo(f"  Warning: {warning}")


def forget(
    speaker: Annotated[str, typer.Argument(help="Their name on a list, or their speaker id in the corpus.")],
    paths: Annotated[list[Path], typer.Argument(help="Watch-lists, folders of runs, and models to check.")],
) -> None:
    """Remove a speaker's bytes from lists, stores, caches and score tables. Your corpus is left as it is."""
    done = kwfast.forget(speaker, paths)
    echo("\n".join(done.summary() + ["No model among these needs retraining."] * (not done.retrain)))
