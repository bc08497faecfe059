"""Word times from a file in any format, which its suffix names."""

from collections.abc import Collection
from functools import lru_cache

from kwfast.errors import InputError
from kwfast.formats.ctm import read_ctm
from kwfast.formats.mlf import read_mlf
from kwfast.formats.text import PathLike, file_version, plain_suffix
from kwfast.formats.textgrid import read_textgrid
from kwfast.formats.transcript import Transcript, Transcripts
from kwfast.formats.whisper import read_whisper

WORD_SUFFIXES = (".ctm", ".textgrid", ".json", ".mlf")


def read_word_times(path: PathLike, exact: Collection[str] = ()) -> Transcript | Transcripts:
    """A TextGrid or JSON file holds one recording's words; a CTM or an MLF may hold many."""
    return _read(file_version(path), frozenset(exact))


@lru_cache(maxsize=4)  # many sides may name one file
def _read(version: tuple[str, int, int, int], exact: frozenset[str]) -> Transcript | Transcripts:
    path = version[0]
    match plain_suffix(path):
        case ".ctm" | "":  # Kaldi names its file `ctm`
            return read_ctm(path, exact)
        case ".mlf":
            return read_mlf(path, exact)
        case ".textgrid":
            return read_textgrid(path)
        case ".json":
            return read_whisper(path)
    raise InputError("the name of a file of word times must end in .ctm, .TextGrid, .json or .mlf", path)
