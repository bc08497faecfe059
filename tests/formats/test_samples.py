"""Real files from other tools. Expected values were read off the files, or come from another library."""

import numpy as np
import pytest
import soundfile
from praatio import textgrid as praat

from kwfast.corpus.side import Side
from kwfast.errors import InputError
from kwfast.formats.audio import read_audio
from kwfast.formats.ctm import read_ctm
from kwfast.formats.htk import read_htk
from kwfast.formats.kaldi import read_list, read_wav_scp
from kwfast.formats.mlf import read_mlf
from kwfast.formats.recognisers import read_json
from kwfast.formats.textgrid import read_textgrid
from kwfast.formats.trials import read_trials


@pytest.fixture
def samples(shared):
    return shared / "samples"


def rows(transcript):
    return list(zip(transcript.text, transcript.start.round(6), transcript.end.round(6), strict=True))


def test_ctm_with_comments_alternatives_and_numbered_channels(samples):
    found = read_ctm(samples / "ctm/basic.ctm")

    def said(show, channel):
        return " ".join(found.choose(show, channel, lambda: True).text)

    assert said("SHOW_1", 0) == "JAVA WILL RULES THE WORLD"
    assert said("SHOW_1", 1) == "OR NOT"
    assert said("SHOW_2", 1) == "(HUH) start begin end last verylast"
    assert said("SHOW_3", 0) == "first A1_1 A1_2 A3_1 A3_2 last"


def test_ctm_of_calls_with_tags(samples):
    path = samples / "ctm/lvc_hyp.ctm"
    found = read_ctm(path)
    first = [("THEY", 0.05, 0.29), ("PRIDE", 1.02, 1.31), ("ABOUT", 1.65, 1.93), ("A;S", 1.94, 2.11)]
    assert rows(found.choose("2347", 0, lambda: True))[:4] == first
    expected, passing = [], False
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if "<ALT" in line:
            passing = "<ALT>" in line
        elif line.strip() and not passing:
            expected.append(number)
    kept = np.concatenate([each.lines for channels in found.recordings.values() for each in channels.values()])
    assert sorted(kept) == expected


def test_ctm_with_channels_from_zero(samples):
    found = read_ctm(samples / "ctm/supervision_with_scores.ctm")
    assert " ".join(found.choose("recording-1", 0, lambda: True).text) == "transcript of the first segment"
    assert found.choose("recording-1", 1, lambda: True) is None


@pytest.mark.parametrize(("name", "tier"), [("mfa_michael", "words"), ("mary", "word")])
def test_textgrids_agree_with_praatio(samples, name, tier):
    path = samples / f"textgrid/{name}.TextGrid"
    found = read_textgrid(path)
    expected = praat.openTextgrid(str(path), includeEmptyIntervals=False).getTier(tier).entries
    assert list(zip(found.start, found.end, found.text, strict=True)) == [tuple(each) for each in expected] != []


@pytest.mark.parametrize(
    ("name", "tiers"), [("michaelandsickmichael_short_tg", "'michael', 'sickmichael'"), ("vietnamese", "'talker'")]
)
def test_textgrids_of_sentences_have_no_word_tier(samples, name, tiers):
    with pytest.raises(InputError, match=f"no interval tier named `words`.*only {tiers}"):
        read_textgrid(samples / f"textgrid/{name}.TextGrid")


def test_a_utf16_textgrid_keeps_its_letters(samples, saved):
    content = (samples / "textgrid/vietnamese.TextGrid").read_bytes()
    renamed = content.replace(*(name.encode("utf-16-be") for name in ("talker", "words")))
    assert read_textgrid(saved("a.TextGrid", renamed)).text[0].startswith("ở địa bàn vùng núi")


def test_whisperx_words_are_not_taken_twice(samples):
    found = read_json(samples / "whisper_json/whisperx_aligned.json")
    assert " ".join(found.text) == "This is a test audio file of about phone line quality in English."
    assert rows(found)[-1] == ("English.", 9.958, 10.199)


def test_mlf_from_a_recogniser(samples):
    path = samples / "htk_mlf/recout.mlf"
    found = read_mlf(path)
    assert len(found.recordings) == path.read_text().count(".rec")
    assert rows(found.choose("test1", None, bool)) == [("NO", 0.09, 0.78), ("THATS", 0.78, 1.22), ("ALL", 1.22, 1.55)]


def test_mlf_without_times_is_refused(samples):
    with pytest.raises(InputError, match=r"words\.mlf:3: has no times"):
        read_mlf(samples / "htk_mlf/words.mlf")


@pytest.mark.parametrize("name", ["kaldi/test.wav.fea_htk.1", "kaldi/test.wav.fea_htk.4"])
def test_plain_htk_features(samples, name):
    path = samples / "htk_features" / name
    assert np.array_equal(Side(features=path).read_features(), np.fromfile(path, ">f4", offset=12).reshape(142, 39))


def test_compressed_htk_features_hold_the_deltas_of_their_statics(samples):
    frames = read_htk(samples / "htk_features/s10_C_K.mfc")
    assert frames.shape == (82, 39)
    static = frames[:, :13]
    deltas = (static[3:-1] - static[1:-3] + 2 * (static[4:] - static[:-4])) / 10
    assert frames[2:-2, 13:26] == pytest.approx(deltas, abs=2e-3)


def test_wav(samples):
    path = samples / "htk_features/kaldi/test.wav"
    found, rate = read_audio(path)
    assert rate == 16000
    assert np.array_equal(found, soundfile.read(path, dtype="float32")[0])


def test_stereo_sphere(samples, saved):
    path = samples / "sphere/stereo.sph"
    interleaved = np.fromfile(path, "<i2", offset=1024) / 32768
    for number, channel in enumerate("AB"):
        found, rate = Side(path, channel=channel).read_audio()
        assert rate == 8000
        assert np.array_equal(found, interleaved[number::2])
    with pytest.raises(InputError, match="has 2 channels"):
        Side(path).read_audio()
    with pytest.raises(InputError, match="claims 8,000 samples, and it holds 7,000"):
        Side(saved("short.sph", path.read_bytes()[:-4000]), channel="A").duration()


def test_kaldi_lists_are_read_and_their_commands_refused(samples):
    def listed(name, layout):
        return [fields for _, fields in read_list(samples / "kaldi" / name, layout)]

    assert listed("segments", "utterance recording start end")[0][2:] == ["1.0", "20.89"]
    assert [gender for _, gender in listed("spk2gender", "speaker gender")] == ["f", "m", "f"]
    assert listed("utt2spk", "utterance speaker") == [pair[::-1] for pair in listed("spk2utt", "speaker utterances...")]
    with pytest.raises(InputError, match=r"wav\.scp:1: .*kwfast runs no commands"):
        read_wav_scp(samples / "kaldi/wav.scp")


def test_voxceleb_trials_have_the_label_first(samples):
    found = read_trials(samples / "voxceleb_trials/verification.txt")
    assert found.row(0) == ("tests/samples/ASR/spk1_snt1.wav", "tests/samples/ASR/spk1_snt2.wav", True)
    assert found["is_target"].to_list() == [bool(int(digit)) for digit in "110010001"]
