"""Every ordinary recording is read whole, and one that is cut short is refused."""

import io
import os
import struct
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from kwfast.corpus.side import Side
from kwfast.errors import InputError
from kwfast.formats.audio import AUDIO_SUFFIXES, read_audio, read_header
from tests.formats.audio_files import bare_mp3, ffmpeg, piped_flac, resized, shortened, sndfile, sweep

SOUND, WIDE = sweep(), sweep(rate=16000)
PCM = np.rint(SOUND * 32768).astype(np.int16)
WAV, AIFF, AU, W64, RF64, CAF, FLAC = (
    sndfile(PCM, kind) for kind in ("WAV", "AIFF", "AU", "W64", "RF64", "CAF", "FLAC")
)
MP3, BARE_MP3 = sndfile(SOUND, "MP3"), bare_mp3(SOUND)
OPUS, VORBIS = sndfile(SOUND, "OGG", "OPUS"), sndfile(SOUND, "OGG", "VORBIS")
ID3V1, ID3V2 = b"TAG" + bytes(125), b"ID3\x04\0\0\0\0\x20\0" + bytes(4096)
CHUNK = b"iXML" + struct.pack("<I", 1000) + b"x" * 1000
PIPED_FLAC = piped_flac(PCM)
CALL = np.stack([PCM, PCM[::-1]], axis=1)

LOSSLESS = {
    "piped.wav": ffmpeg(SOUND, "wav", "pcm_s16le", pipe=True),
    "sox.wav": resized(WAV, b"data", 0x7FFFF000),
    "zero.wav": resized(resized(WAV, b"data", 0), b"RIFF", 0),
    "stale.wav": resized(resized(WAV, b"data", 16000), b"RIFF", 16036),
    "stale-data.wav": resized(WAV, b"data", 16000),
    "stale-riff.wav": resized(WAV, b"RIFF", 36),
    "chunk.wav": WAV + CHUNK,
    "padded.wav": WAV + bytes(2000),
    "tagged.wav": ID3V2 + WAV + ID3V1,
    "piped.aiff": ffmpeg(SOUND, "aiff", "pcm_s16be", pipe=True),
    "sox.aiff": resized(AIFF, b"SSND", 0x7F000008, ">I"),
    "stale.aiff": resized(AIFF, b"SSND", 16008, ">I"),
    "piped.au": resized(AU, b".snd", 2**32 - 1, ">I", 4),
    "zero.au": resized(AU, b".snd", 0, ">I", 4),
    "piped.w64": ffmpeg(SOUND, "w64", "pcm_s16le", pipe=True),
    "chunk.w64": W64 + b"junk" + bytes(12) + struct.pack("<Q", 1024) + b"x" * 1000,
    "piped.rf64": ffmpeg(SOUND, "wav", "pcm_s16le", pipe=True, rf64="always"),
    "piped.caf": ffmpeg(SOUND, "caf", "pcm_s16be", pipe=True),
    "piped.flac": PIPED_FLAC,
    "tagged.flac": ID3V2 + FLAC + ID3V1,
    "flac.oga": ffmpeg(SOUND, "ogg", "flac"),
    "alac.m4a": ffmpeg(SOUND, "ipod", "alac"),
    "shortened.sph": shortened(PCM[:, None]),
    "wav.gsm": WAV,
    "a.sln": PCM.tobytes(),
}
LOSSY = {
    "a.mp3": MP3,
    "bare.mp3": BARE_MP3,
    "tagged.mp3": ID3V2 + BARE_MP3 + ID3V1,
    "tag-at-the-end.mp3": MP3 + ID3V2,
    "mp3.wav": ffmpeg(SOUND, "wav", "libmp3lame"),
    "stale-gsm.wav": resized(sndfile(SOUND, "WAV", "GSM610"), b"data", 650),
    "tagged.ogg": VORBIS + ID3V1,
    "A.M4A": ffmpeg(SOUND, "ipod", "aac"),
    "fragments.mp4": ffmpeg(SOUND, "mp4", "aac", pipe=True, movflags="empty_moov", frag_duration="500000"),
    "a.aac": ffmpeg(SOUND, "adts", "aac"),
    "a.webm": ffmpeg(SOUND, "webm", "libopus"),
    "webm.wav": ffmpeg(SOUND, "webm", "libopus", pipe=True),
    "a.wma": ffmpeg(SOUND, "asf", "wmav2", bit_rate=32000),
    "video.mp4": ffmpeg(SOUND, "mp4", "aac", video=6, movflags="frag_keyframe"),
    "video.mkv": ffmpeg(SOUND, "matroska", "aac", video=6),
    "g722.wav": ffmpeg(WIDE, "wav", "g722", 16000),
    "a.g722": ffmpeg(WIDE, "g722", "g722", 16000),
    "A.ULAW": sndfile(SOUND, "RAW", "ULAW"),
    "a.alaw": sndfile(SOUND, "RAW", "ALAW"),
    "a.gsm": sndfile(SOUND, "RAW", "GSM610"),
}
JOINED = {
    "a.mp3": MP3 + MP3,
    "tagged.mp3": 2 * (ID3V2 + MP3 + ID3V1),
    "bare.mp3": BARE_MP3 + ID3V1 + BARE_MP3,
    "rates.mp3": MP3 + sndfile(WIDE, "MP3", rate=16000),
    "bare-rates.mp3": bare_mp3(WIDE, 16000) + BARE_MP3,
    "a.opus": OPUS + OPUS,
    "codecs.ogg": VORBIS + OPUS,
    "layouts.ogg": VORBIS + sndfile(np.stack([WIDE, WIDE], axis=1), "OGG", rate=16000),
    "a.wav": WAV + CHUNK + WAV,
    "a.flac": FLAC + PIPED_FLAC,
    "rates.aac": LOSSY["a.aac"] + ffmpeg(WIDE, "adts", "aac", 16000),
}
WITH_A_LENGTH = {"a.wav": WAV, "a.aiff": AIFF, "a.au": AU, "a.w64": W64, "a.rf64": RF64, "a.caf": CAF, "a.flac": FLAC}
WITH_A_LENGTH |= {"a.mp3": MP3, "a.opus": OPUS, "a.ogg": VORBIS, "chained.opus": OPUS + OPUS}
WITH_A_LENGTH |= {name: LOSSLESS[name] for name in ("tagged.wav", "piped.flac", "flac.oga", "shortened.sph")}
WITH_A_LENGTH |= {name: LOSSY[name] for name in ("A.M4A", "fragments.mp4", "a.webm", "a.wma", "video.mp4", "g722.wav")}


def read_whole(path):
    """The samples and their rate, once the header and some excerpts are seen to agree with them."""
    samples, rate = read_audio(path)
    assert read_header(path)[:2] == (rate, len(samples))
    for start, end in (0.5, 1.5), (2.5, 3.5), (len(samples) / rate - 1, None):
        expected = samples[round(start * rate) : end and round(end * rate)]
        np.testing.assert_allclose(read_audio(path, None, start, end)[0], expected, atol=0.02)
    return samples, rate


def pitch(samples, rate, time):
    stretch = samples[round((time - 0.1) * rate) : round((time + 0.1) * rate)]
    return np.abs(np.fft.rfft(stretch, rate)).argmax()


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_audio_is_read_whole(saved, name):
    samples, rate = read_whole(saved(name, LOSSLESS[name]))
    assert rate == 8000
    np.testing.assert_allclose(samples, SOUND, atol=2**-15)


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_audio_is_read_whole(saved, name):
    samples, rate = read_whole(path := saved(name, LOSSY[name]))
    assert path.suffix.lower() in AUDIO_SUFFIXES
    assert 3.9 <= len(samples) / rate <= 4.3  # with the codec's delay
    assert pitch(samples, rate, 3) == pytest.approx(pitch(SOUND, 8000, 3), abs=80)


@pytest.mark.parametrize("name", JOINED)
def test_joined_files_are_all_read(saved, name):
    samples, rate = read_whole(saved(name, JOINED[name]))
    assert 8 <= len(samples) / rate <= 8.5
    assert pitch(samples, rate, len(samples) / rate - 1) == pytest.approx(pitch(SOUND, 8000, 3), abs=80)
    assert np.array_equal(read_audio(JOINED[name])[0], samples)


@pytest.mark.parametrize("name", WITH_A_LENGTH)
@pytest.mark.parametrize("share", [0.55, 0.8])
def test_a_file_that_is_cut_short_is_refused(saved, name, share):
    path = saved(name, WITH_A_LENGTH[name][: int(share * len(WITH_A_LENGTH[name]))])
    for read in read_header, read_audio:
        with pytest.raises(InputError, match=f"{name}: .*cut short"):
            read(path)


def test_an_ogg_file_may_end_on_any_page_only_if_its_recorder_marks_no_end():
    assert len(read_audio(OPUS[: OPUS.rindex(b"OggS")])[0]) > 23000  # as Android's, it names no encoder
    for content in ffmpeg(SOUND, "ogg", "libopus"), VORBIS:
        with pytest.raises(InputError, match="cut short"):
            read_audio(content[: content.rindex(b"OggS")])


@pytest.mark.parametrize("content", [*LOSSLESS.values(), *LOSSY.values()], ids=[*LOSSLESS, *LOSSY])
@given(place=st.integers(0, 150), patch=st.binary(min_size=1, max_size=4), size=st.integers(0, 3000))
def test_damage_raises_only_an_input_error(content, place, patch, size):
    try:
        samples, _ = read_audio((content[:place] + patch + content[place + len(patch) :])[:size], 0)
    except InputError as error:
        assert str(error).startswith("the audio given as bytes: ")
    else:
        assert np.isfinite(samples).all()


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        *{"vbr-no-header.mp3": 10.03, "vbr-no-header-quiet-start.mp3": 7.03, "chained.opus": 12}.items(),
        *((name, 6) for name in ("stale-length.wav", "zero-length.wav", "call.ulaw", "voicemail.gsm")),
        *((name, 6) for name in ("memo.m4a", "browser.webm", "browser-named.wav", "phone.amr")),
        ("same-channels.wav", 3),
    ],
)
def test_awkward_files(shared, name, seconds):
    side = Side(shared / "awkward-files" / name)
    samples, rate = side.read_audio()
    assert len(samples) / rate == side.duration() == pytest.approx(seconds, abs=0.01)
    assert rate == 8000 or name.startswith(("vbr", "browser"))
    assert 0.01 < samples[-2 * rate :].std() < 0.3


@pytest.mark.parametrize("corpus", ["libri-sides", "an4-phrases", "ocean-phrases"])
def test_opus_is_decoded_by_libsndfile_alone(shared, corpus):
    path = min((shared / corpus / "audio").iterdir())
    expected, rate = soundfile.read(path, dtype="float32")
    assert np.array_equal(read_audio(path)[0], expected) and read_header(path).rate == rate


@pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")
def test_shortened_mu_law_goes_through_sph2pipe(saved, monkeypatch, tmp_path):
    path, unpacked = saved("a call.sph", shortened(CALL, "ulaw")), tmp_path / "unpacked.wav"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"'ulaw,embedded-shorten.*sph2pipe on PATH"):
        read_audio(path, 1)
    script = f'#!/bin/sh\n[ "$1 $2 $3" = "-f wav -p" -a -s "$4" ] && /bin/cat {unpacked}\n'
    (tmp_path / "sph2pipe").write_text(script)
    (tmp_path / "sph2pipe").chmod(0o755)
    with pytest.raises(InputError, match="sph2pipe failed"):
        read_audio(path, 1)
    unpacked.write_bytes(sndfile(CALL[:1000]))
    with pytest.raises(InputError, match="cut short"):
        read_audio(path, 1)
    unpacked.write_bytes(sndfile(CALL))
    assert np.array_equal(read_audio(path, 1)[0] * 32768, CALL[:, 1])


def test_each_side_of_a_shortened_call(saved):
    path = saved("call.sph", shortened(CALL))
    assert np.array_equal(np.stack([read_audio(path, each)[0] for each in (0, 1)], axis=1) * 32768, CALL)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (shortened(CALL[:2560, :1], count=5000), "claims 5,000 samples, and it holds 2,560"),
        (ffmpeg(SOUND, "mp4", "aac", tracks=0, video=1), "has no audio track"),
        (ffmpeg(SOUND, "mp4", "aac", tracks=2), "has 2 audio tracks"),
        (ffmpeg(np.float32(CALL / 32768), "ipod", "aac"), "has 2 channels"),
        (WAV + sndfile(CALL), "changes from 1 to 2 channels"),
        (MP3 + b"junk" * 2000, "its last 8,000 bytes are not MP3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_one_side_is_named(content, message):
    with pytest.raises(InputError, match=message):
        read_audio(content)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"),
        ("list.m4a", "ffconcat version 1.0\nfile a.aac\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.aac").write_bytes(LOSSY["a.aac"])
    (tmp_path / name).write_text(text.format(tmp_path / "a.aac"))
    with pytest.raises(InputError, match="cannot be read as audio"):
        read_audio(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "kind"), [("A.M4A", "M4A"), ("webm.wav", "WEBM"), ("a.g722", r"G\.722"), ("shortened.sph", "SPHERE")]
)
def test_without_the_extra_the_format_and_the_extra_are_named(saved, monkeypatch, name, kind):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=rf"{name}: .*{kind}.*kwfast\[media\]"):
        read_header(saved(name, (LOSSY | LOSSLESS)[name]))


def test_streams_and_telephone_files_need_no_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    files = {"a.mp3": JOINED["bare-rates.mp3"], "a.opus": OPUS + OPUS, "a.flac": PIPED_FLAC, "a.gsm": LOSSY["a.gsm"]}
    assert [round(Side(saved(*file)).duration()) for file in files.items()] == [8, 8, 4, 4]


def test_an_open_file_is_read_from_its_start_and_left_as_it_was(saved):
    written = io.BytesIO()
    written.write(WAV)
    with saved("a.wav", WAV).open("rb") as file, saved("a.sln", PCM.tobytes()).open("rb") as headerless:
        sides = [Side(each) for each in (written, file, headerless)]
        assert (written.tell(), file.tell()) == (len(WAV), 0)
    assert all(np.array_equal(side.read_audio()[0] * 32768, PCM) for side in sides)
    with pytest.raises(InputError, match="closed file"):
        Side(file)
    with saved("a.wav", WAV).open() as text, pytest.raises(InputError, match='"rb"'):
        Side(text)


@pytest.mark.parametrize(
    "audio",
    [
        SOUND[None],
        np.stack([SOUND, SOUND]),
        np.stack([PCM, PCM], axis=1),
        sndfile(np.stack([PCM, PCM], axis=1)),
        ffmpeg(np.stack([SOUND, SOUND], axis=1), "ipod", "aac"),
    ],
    ids=["a row", "two rows", "two columns", "WAV", "AAC"],
)
def test_copies_of_a_channel_are_one(audio):
    side = Side(audio, rate=8000)
    assert (side.duration(), side.has_other_channels()) == (pytest.approx(4, abs=0.1), False)
    assert np.corrcoef(side.read_audio()[0][: len(SOUND)], SOUND)[0, 1] > 0.99


def test_a_quiet_second_speaker_is_not_a_copy():
    call = np.stack([SOUND, SOUND + 0.02 * SOUND[::-1]], axis=1)
    for side in Side(call, rate=8000), Side(sndfile(call)):
        assert side.has_other_channels()
        with pytest.raises(InputError, match="has 2 channels, which may be different speakers"):
            side.duration()


@pytest.mark.parametrize("name", ["sample_rate", "sr", "samplerate", "sampling_rate", "fs"])
def test_other_names_for_the_rate_are_not_side_information(name):
    for audio in SOUND, WAV:
        with pytest.raises(InputError, match="as rate="):
            Side(audio, **{name: 8000})
