"""Lexicons and Kaldi's lists; and the encodings and limits of every list."""

import gzip
import subprocess
import sys

import pytest

from kwfast.corpus.lexicon import read_lexicon
from kwfast.errors import InputError
from kwfast.evaluation.score_files import evaluate_file
from kwfast.formats import text
from kwfast.formats.kaldi import read_wav_scp
from kwfast.formats.manifests import manifest_kind
from kwfast.formats.nist import read_models
from kwfast.formats.scores import read_scores
from kwfast.formats.tables import read_table
from kwfast.formats.text import read_lines, read_text
from kwfast.formats.trials import read_trials


@pytest.mark.parametrize(
    ("content", "phones"),
    [
        ("cat 1 k ae t\n", "k ae t"),
        ("cat 1e-05 k ae t\ndog d ao g\n", "k ae t"),
        ("cat 1 0.2 1 1.1 k ae t\n", "k ae t"),
        ("cat [cat] 1 k ae t\ndog d ao g\n", "k ae t"),
        ("cat 1 m a 1\ndog 0.5 g o 3\n", "m a 1"),
        ("cat 1 t\ndog d 1 g\n", "1 t"),
        ("cat 9 f\n", "9 f"),
    ],
)
def test_a_probability_is_no_phone(saved, content, phones):
    assert read_lexicon(saved("lexiconp.txt", content))["cat"] == tuple(phones.split())


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ffmpeg -v 8 -i 'a b.m4a' -f wav -acodec pcm_s16le -", ("a b.m4a", None)),
        ("ffmpeg -threads 1 -i a.mp3 -ar 16000 -map_channel 0.0.1  -f wav -threads 1 pipe:1", ("a.mp3", "2")),
        ("ffmpeg -i a.mp3 -af 'pan=mono|c0=c0' -f wav -", ("a.mp3", "1")),
        ("sph2pipe a.sph -f wav -c 2 -p | ffmpeg -threads 1 -i pipe:0 -ar 8000 -f wav pipe:1", ("a.sph", "2")),
        ("sph2pipe -f wav a.sph", ("a.sph", None)),
    ],
)
def test_a_conversion_is_read_as_its_file(saved, command, expected):
    assert read_wav_scp(saved("wav.scp", f"a {command} |\n")) == {"a": expected}


@pytest.mark.parametrize("options", ["-ss 5", "-af atempo=1.1", "-i b.wav"])
def test_ffmpeg_that_alters_the_audio_is_refused(saved, options):
    with pytest.raises(InputError, match="runs no commands"):
        read_wav_scp(saved("wav.scp", f"a ffmpeg -i a.wav {options} -f wav - |\n"))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("张伟", "gbk"),
        ("男", "gbk"),
        ("田中", "shift_jis"),
        ("김민수", "euc_kr"),
        ("Иван", "cp1251"),
        ("Łukasz", "cp1250"),
    ],
)
def test_another_script_is_not_read_as_western(saved, name, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_text(saved("a.csv", ("side,speaker\n" + "a,Ann\n" * 5000 + f"b,{name}\n").encode(encoding)))


def test_western_text_is_read(saved):
    content = "Conceição,Þórður,Jäätiö,à côté,“Él”,¿Qué?,£5,20 °C,Größe,SÃO PAULO\n"
    assert read_text(saved("a.csv", content.encode("cp1252"))) == content


def test_stray_quotes_take_in_no_rows(saved):
    content = 'side\tnote\tset\na\t"Shut it\tdev\nb\tx\nc\tplease."\teval\n'
    assert read_table(saved("a.tsv", content), ["side"]).frame["side"].to_list() == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"a\.csv:2: .* closes on line 4"):
        read_table(saved("a.csv", content.replace("\tx", "\tx\t").replace("\t", ",")), ["side"])
    assert read_table(saved("a.csv", 'side,note,set\na,"one, two\nthree",dev\n'), ["side"]).frame.height == 1


@pytest.mark.parametrize("quote", ["", '"'])
def test_lines_are_counted_across_blocks(saved, monkeypatch, quote):
    monkeypatch.setattr(text, "_BLOCK", 3)
    path = saved("a", f"A title\n\nside,set\n\n\n\n\n{quote}a{quote},x\n\nb,y")
    assert read_table(path, ["side"]).lines.to_list() == [number for number, _ in read_lines(path)][2:] == [8, 10]


def test_ids_match_with_or_without_their_suffix(shared):
    folder = shared / "awkward-files"
    found = evaluate_file(folder / "scores-no-suffix.txt", folder / "key-with-suffix.txt").overall
    assert (found.targets, found.nontargets, found.metrics.eer) == (1, 1, 0)


def test_ids_that_never_match_are_shown(saved):
    with pytest.raises(InputError, match=r"(?s)a b.*look like this: x/a x/b"):
        evaluate_file(saved("scores", "x/a x/b 0.5\n"), saved("key", "a b target\na c nontarget\n"))


@pytest.mark.parametrize("read", [read_trials, read_scores, read_lexicon, read_wav_scp, read_models, manifest_kind])
def test_oversized_lists_are_refused(saved, read):
    with pytest.raises(InputError, match="limit of 200 times"):
        read(saved("a.gz", gzip.compress(b"a b 1\n" * 2**20)))
    with pytest.raises(InputError, match=r"limit of [\d,]+ lines"):
        read(saved("a", "a b 1" + "\n" * 20_000_001))


@pytest.mark.parametrize("lines", [390_000, 90_000])
@pytest.mark.parametrize("line", ["\n", "a\n", '"a"\n'])
def test_a_wide_table_of_short_lines_is_refused(saved, line, lines):
    with pytest.raises(InputError, match=r"limit .* 994 columns"):
        read_table(saved("sides.tsv", "\t".join(f"c{place}" for place in range(994)) + "\n" + line * lines), ["c0"])


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_table_that_memory_cannot_hold_is_refused(saved):
    path = saved("a", "model,side," + ",".join(f"c{place}" for place in range(98)) + "\n" + ("," * 99 + "\n") * 400_000)
    program = f"""
import resource
from kwfast.formats.trials import read_trials
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
read_trials({str(path)!r})"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr
    assert "is too large: reading it needs" in errors
