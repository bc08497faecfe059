"""The lists of a Kaldi data directory. The commands in a `wav.scp` are recognised, and never run."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_lines

MAX_COMMAND = 10_000  # characters

_SOX_FORMAT = r"(?:(?:-[tbcre]|--(?:type|bits|channels|rate|encoding)) \S+ |-[bcr]\d+ |-[qRD] |-V\d? )*"
_FILE = r"(?P<file>[^\s-]\S*)"
_SPHERE_OPTION = r"(?:-f \w+|-p|-c [12])"
_FFMPEG_FORMAT = (
    r"(?:-(?:v|loglevel|threads|f|ar|ac|ab|b:a|acodec|c:a|codec:a|sample_fmt) \S+ "
    r"|-(?:y|vn|nostdin|nostats|hide_banner|bitexact) )*"
)
_PIPE = r"(?:-|pipe:[01]?|/dev/std(?:in|out))"
_COMMANDS = [
    re.compile(rf"cat {_FILE}"),
    re.compile(rf"sph2pipe (?=(?:.* )?-c (?P<channel>[12])\b|)(?:{_SPHERE_OPTION} )*{_FILE}(?: {_SPHERE_OPTION})*"),
    re.compile(
        rf"ffmpeg {_FFMPEG_FORMAT}-i {_FILE} {_FFMPEG_FORMAT}"
        rf"(?:(?:-map_channel 0\.0\.|-af pan=(?:mono|1c)\|c0=c)(?P<index>\d) {_FFMPEG_FORMAT})?{_PIPE}"
    ),
    re.compile(rf"flac (?:-[cds]+ |--(?:stdout|decode|silent|totally-silent) )+{_FILE}"),
    re.compile(rf"sox {_SOX_FORMAT}{_FILE} {_SOX_FORMAT}-(?: remix (?P<channel>[1-9])| rate \d+k?)*"),
]
# A later stage that changes only rate or coding.
_CONVERSION = re.compile(
    rf"sox {_SOX_FORMAT}- {_SOX_FORMAT}-|ffmpeg {_FFMPEG_FORMAT}-i {_PIPE} {_FFMPEG_FORMAT}{_PIPE}"
)


class Recording(NamedTuple):
    file: str
    channel: str | None


def read_list(path: PathLike, layout: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and the fields that `layout` names, the first of which must be unique.

    The last field takes the rest of the line if `layout` ends in "...".
    """
    count, lines = len(layout.split()), dict[str, int]()
    for number, line in read_lines(path):
        fields = line.split(maxsplit=count - 1 if layout.endswith("...") else -1)
        if len(fields) != count:
            raise InputError(f"each line must be `{layout}`", path, number)
        if (first := lines.setdefault(fields[0], number)) != number:
            raise InputError(f"{fields[0]!r} is also on line {first}", path, number)
        yield number, fields


def read_wav_scp(path: PathLike) -> dict[str, Recording]:
    """Each recording's file as written, and its channel where a command picks one."""
    recordings = {}
    for number, (name, value) in read_list(path, "recording file..."):
        if not value.endswith("|"):
            if re.search(r"\.ark:\d+$", value):
                raise InputError("audio inside a Kaldi archive cannot be read; list audio files", path, number)
            recordings[name] = Recording(value, None)
        elif recording := file_read_by(value.removesuffix("|")):
            recordings[name] = recording
        else:
            cause = "is not a plain sph2pipe, flac, sox or ffmpeg reading of one file, and kwfast runs no commands"
            raise InputError(f"the command {value[:100]!r} {cause}; write the audio to files", path, number)
    return recordings


def file_read_by(command: str) -> Recording | None:
    """The file and channel that a shell command reads, if it does no more than convert them."""
    if len(command) > MAX_COMMAND or re.search(r"[;&<>`]|\$\(", command):
        return None
    stages = []
    for stage in re.split(r"\|(?!c0=)", command):
        try:
            program, *arguments = shlex.split(stage)
        except ValueError:
            return None
        stages.append(" ".join([program.rpartition("/")[2], *(each.replace(" ", "\0") for each in arguments)]))
    if all(map(_CONVERSION.fullmatch, stages[1:])):
        for form in _COMMANDS:
            if found := form.fullmatch(stages[0]):
                channel, index = map(found.groupdict().get, ("channel", "index"))
                return Recording(found["file"].replace("\0", " "), str(int(index) + 1) if index else channel)
    return None
