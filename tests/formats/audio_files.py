"""Audio files as recorders, pipes and editors leave them."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import soundfile


def sweep(seconds=4, rate=8000):
    """No two stretches of it are alike. It starts quietly, which misleads an estimate of an MP3 file's length."""
    time = np.arange(seconds * rate) / rate
    return (0.4 * np.minimum(time, 1) * np.sin(2 * np.pi * (200 + 700 * time / seconds) * time)).astype(np.float32)


def sndfile(samples, format="WAV", subtype=None, rate=8000, **settings):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format, **settings)
    return file.getvalue()


class Pipe:
    def __init__(self):
        buffer = io.BytesIO()
        self.write, self.getvalue = buffer.write, buffer.getvalue


def ffmpeg(samples, format, codec, rate=8000, *, pipe=False, tracks=1, video=0, bit_rate=None, **options):
    """With so many `tracks` of the samples, and so many seconds of `video`."""
    planes = np.ascontiguousarray(np.atleast_2d(samples.T))
    layout = "mono" if len(planes) == 1 else "stereo"
    with av.open(file := Pipe() if pipe else io.BytesIO(), "w", format=format, options=options) as container:
        streams = [container.add_stream(codec, rate=rate, layout=layout) for _ in range(tracks)]
        for stream in streams if bit_rate else ():
            stream.codec_context.bit_rate = bit_rate
        if video:
            pictures = container.add_stream("mpeg4", rate=5, width=32, height=32)
            for number in range(5 * video):
                picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                picture.pts, picture.time_base = number, Fraction(1, 5)
                container.mux(pictures.encode(picture))
            container.mux(pictures.encode())
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
            frame.sample_rate, frame.pts = rate, 0
            container.mux(stream.encode(frame) + stream.encode())
    return file.getvalue()


def bare_mp3(samples, rate=8000):
    """Of variable bit rate, without the first frame, which states the length."""
    content = sndfile(samples, "MP3", rate=rate, bitrate_mode="VARIABLE", compression_level=0.3)
    return content[content.index(content[:2], content.index(b"Xing") + 150) :]


def resized(content, chunk, size, field="<I", skip=0):
    place = content.index(chunk) + len(chunk) + skip
    return content[:place] + struct.pack(field, size) + content[place + struct.calcsize(field) :]


def shortened(samples, coding="pcm", count=None):
    """SPHERE with Shorten's simplest blocks, for int16 (frames, channels) in whole blocks of 256."""

    def rice(number, low):
        return "0" * (number >> low) + "1" + (f"{number % 2**low:0{low}b}" if low else "")

    def long(number):
        return rice(number.bit_length(), 2) + rice(number, number.bit_length())

    frames, channels = samples.shape
    bits = [long(number) for number in (5, channels, 256, 0, 0, 0)]  # little-endian int16, and no predictor
    for block in samples.reshape(-1, 256, channels).transpose(0, 2, 1).reshape(-1, 256).tolist():
        bits += [rice(0, 2), rice(13, 3), *(rice(2 * each if each >= 0 else ~(2 * each), 14) for each in block)]
    stream = "".join(bits) + rice(4, 2)
    stream += "0" * (-len(stream) % 32)
    coding += ",embedded-shorten-v2.00"
    fields = f"sample_count -i {count or frames}\nsample_rate -i 8000\nchannel_count -i {channels}\n"
    fields += f"sample_n_bytes -i 2\nsample_byte_format -s2 01\nsample_coding -s{len(coding)} {coding}\n"
    header = f"NIST_1A\n   1024\n{fields}end_head\n".ljust(1024).encode()
    return header + b"ajkg\x02" + int(stream, 2).to_bytes(len(stream) // 8)


def piped_flac(samples, rate=8000):
    content = sndfile(samples, "FLAC", rate=rate)
    return content[:22] + bytes(20) + content[42:]  # no length and no checksum
