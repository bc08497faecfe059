"""Whatever is done to a file, its reader gives a result or an InputError."""

import gzip
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kwfast.corpus.lexicon import read_lexicon
from kwfast.corpus.reading import read_corpus
from kwfast.corpus.side import Side
from kwfast.errors import InputError
from kwfast.formats.kaldi import read_wav_scp
from kwfast.formats.nist import read_models
from kwfast.formats.scores import read_scores
from kwfast.formats.trials import read_trials
from tests.formats.test_recordings import CALL, FRAMES, encoded, htk, npy
from tests.formats.test_word_times import CTM, PHONE_MLF, SHORT_GRID, WORDS, whisper


def words(path):
    return Side(np.zeros(16000), rate=8000, words=path).read_words(2)


def audio(path):
    return Side(path, channel="A").read_audio()


def features(path):
    return Side(features=path).read_features()


COMPRESSED = struct.pack(">iihH2f2h", 6, 100_000, 2, 0x1409, 2, 1, 5, 7) + b"ck"
FILES = {
    "a.ctm": (words, CTM + ";; note\ncall A * * <ALT_BEGIN>\ncall A 1 1 a\ncall A * * <ALT>\ncall A * * <ALT_END>\n"),
    "a.ctm.gz": (words, gzip.compress(CTM.encode(), mtime=0)),
    "a.TextGrid": (words, SHORT_GRID),
    "a.json": (words, whisper([*WORDS, ("-x", None, None)])),
    "a.mlf": (words, PHONE_MLF),
    "a.wav": (audio, encoded(CALL[:20])),
    "a.sph": (audio, encoded(CALL[:20], "NIST")),
    "a.htk": (features, htk(FRAMES)),
    "compressed.htk": (features, COMPRESSED),
    "a.npy": (features, npy(FRAMES)),
    "trials.tsv": (read_trials, 'model\tside\tlabel\na\tb\ttarget\n"a"\tc\tnontarget\n'),
    "trials": (read_trials, "1 a b\n0 a c\n"),
    "a.ndx": (read_trials, "1 f a.sph:A\n2 m b.sph:B\n"),
    "a.key": (read_trials, "model,segment,channel,type,flag\n1,x,a,target,Y\n1,y,b,nontarget,N\n"),
    "scores.csv": (read_scores, "model;side;llr;gmm\na;b;0,5;1\na;c;-2;\n"),
    "scores": (read_scores, "a b 0.5 target\na c -2 nontarget\n"),
    "submission": (read_scores, "s n s f 1 x a t 0.5\ns n s f 1 y b f -2\n"),
    "a.trn": (read_models, "1 a.sph:A,b.sph:B\n2 m c.sph:A\n"),
    "wav.scp": (read_wav_scp, "a a.wav\nb sph2pipe -f wav -c 1 'b.sph' |\n"),
    "lexicon.txt": (read_lexicon, "you Y UW1\nyou(2) 0.5 Y AH0 # note\n"),
    "sides.tsv": (lambda path: read_corpus(path.parent), "side,audio,speaker,set,channel,end\na,a.wav,x,dev,B,2.5\n"),
}
PIECES = [
    *"\n\r\t ,;.\"'\\#*-:/{[é\0",
    "",
    "0",
    "nan",
    "1e999",
    "9" * 30,
    "null",
    "side",
    "model",
    "a",
    "\\ud800",
    "^.*$",
]
INSERTED = st.sampled_from([piece.encode() for piece in PIECES]) | st.binary(max_size=4)
EDITS = st.lists(st.tuples(st.integers(0, 200), st.sampled_from([0, 0, 1, 2, 5, 10**6]), INSERTED), min_size=1)


@pytest.mark.parametrize("name", FILES)
def test_the_undamaged_file_is_read(saved, name):
    read, content = FILES[name]
    assert read(saved(name, content)) is not None


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", FILES)
@given(edits=EDITS)
def test_damage_raises_only_an_input_error(saved, name, edits):
    read, content = FILES[name]
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for place, removed, inserted in edits[:4]:
        place %= len(content) + 1
        content[place : place + removed] = inserted
    with suppress(InputError):
        read(saved(name, bytes(content)))
