"""Word times from a file in any format, which its suffix names."""

from collections.abc import Collection
from functools import lru_cache

from kwfast.errors import InputError
from kwfast.formats.ctm import read_ctm
from kwfast.formats.mlf import read_mlf
from kwfast.formats.recognisers import is_transcript, read_json
from kwfast.formats.rttm import WORDS, read_rttm
from kwfast.formats.text import PathLike, file_version, plain_suffix
from kwfast.formats.textgrid import read_textgrid
from kwfast.formats.transcript import Transcript, Transcripts

# What is looked for beside a recording. An RTTM file is read only when it is named, as it seldom holds words.
WORD_SUFFIXES = (".ctm", ".textgrid", ".json", ".jsonl", ".mlf")


def holds_words(path: PathLike) -> bool:
    """Whether a file is a transcript at all, and not a call's metadata in JSON or turns alone in RTTM.

    A damaged file counts as one, so that reading it names the fault.
    """
    try:
        match plain_suffix(path):
            case ".json" | ".jsonl":
                return is_transcript(path)
            case ".rttm":
                return bool(read_rttm(path, WORDS).recordings)
    except InputError:
        pass
    return True


def read_word_times(path: PathLike, exact: Collection[str] = ()) -> Transcript | Transcripts:
    """A TextGrid or JSON file holds one recording's words, perhaps by channel; the others may hold many."""
    return _read(file_version(path), frozenset(exact))


@lru_cache(maxsize=4)  # many sides may name one file
def _read(version: tuple[str, int, int, int], exact: frozenset[str]) -> Transcript | Transcripts:
    path, size, *_ = version
    match plain_suffix(path):
        case ".ctm" | "":  # Kaldi names its file `ctm`
            return read_ctm(path, exact)
        case _ if not size:
            raise InputError("is empty", path)
        case ".mlf":
            return read_mlf(path, exact)
        case ".textgrid":
            return read_textgrid(path)
        case ".json" | ".jsonl":
            return read_json(path)
        case ".rttm":
            if not (found := read_rttm(path, WORDS)).recordings:
                raise InputError("holds no words (LEXEME lines); its turns can serve as a side's segments", path)
            return found
    raise InputError("the name of a file of word times must end in .ctm, .TextGrid, .json, .jsonl, .mlf or .rttm", path)
