"""Words and their times from Whisper (Radford et al., 2023), run by faster-whisper, which is an extra.

Its own `transcribe` is of no use here: to detect the language it runs the encoder a second time, which is most of the
work, and it cuts a whole batch into words by the rules of one language.
"""

import os
import shlex
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kwfast.acoustic.threads import thread_count
from kwfast.asr.recognition import RATE, Word
from kwfast.errors import InputError, KwfastError, suggestion
from kwfast.formats.transcript import is_unspaced

_WINDOW = 30 * RATE
_MOST_TOKENS = 220  # CTranslate2 stops at 224, as Whisper does
_LOOP_COMPRESSION = 2.4  # text that zlib shrinks by more than this is a loop, by Whisper's own rule


class Whisper:
    """A `recognition.Recogniser`, by its name on the Hugging Face hub or from a folder."""

    def __init__(self, model: str, language: str | None = None) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            from faster_whisper import WhisperModel
            from faster_whisper.feature_extractor import FeatureExtractor
        except ImportError as error:
            raise KwfastError(f"transcribing needs an extra: pip install 'kwfast[transcribe]' ({error})") from error

        try:
            self.whisper = WhisperModel(_folder(model), device="cpu", compute_type="int8", cpu_threads=thread_count())
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{model!r} cannot be loaded as a Whisper model: {error}") from error
        self.network = self.whisper.model
        self.log_mel = FeatureExtractor(feature_size=self.network.n_mels)

        languages = self.whisper.supported_languages
        if language is not None and language not in languages:
            raise InputError(f"{model} has no language {language!r}{suggestion(language, languages)}")
        self.language = language if self.network.is_multilingual else "en"

    def __call__(self, pieces: Sequence[np.ndarray]) -> list[list[Word] | None]:
        from faster_whisper.transcribe import get_ctranslate2_storage

        windows = [np.pad(piece, (0, _WINDOW - len(piece))) for piece in pieces]
        # One at a time, the encoder is faster and takes less memory. Only decoding gains from a batch.
        encoded = [self.whisper.encode(self.log_mel(window, padding=0)) for window in windows]
        tokenizers = [self._tokenizer(each) for each in encoded]
        prompts = [[*tokenizer.sot_sequence, tokenizer.no_timestamps] for tokenizer in tokenizers]
        decoded = self.network.generate(get_ctranslate2_storage(np.concatenate(encoded)), prompts, beam_size=1)
        texts = [result.sequences_ids[0] for result in decoded]
        return list(map(self._timed_words, texts, tokenizers, encoded, map(len, pieces)))

    def _tokenizer(self, encoded: Any) -> Any:
        from faster_whisper.tokenizer import Tokenizer

        language = self.language or self.network.detect_language(encoded)[0][0][0].strip("<|>")
        return Tokenizer(self.whisper.hf_tokenizer, self.network.is_multilingual, "transcribe", language)

    def _timed_words(self, tokens: list[int], tokenizer: Any, encoded: Any, samples: int) -> list[Word] | None:
        from faster_whisper.transcribe import get_compression_ratio

        if len(tokens) >= _MOST_TOKENS or get_compression_ratio(tokenizer.decode(tokens)) > _LOOP_COMPRESSION:
            return None
        tokens = [token for token in tokens if token < tokenizer.eot]  # special tokens have higher ids
        if not tokens or samples < 2 * self.whisper.num_samples_per_token:  # too short to align
            return []
        [aligned] = self.network.align(encoded, tokenizer.sot_sequence, [tokens], samples // self.log_mel.hop_length)
        places, steps = np.transpose(aligned.alignments)  # a path through the tokens and then the end of the text
        starts = steps[np.searchsorted(places, range(len(tokens) + 1))] / self.whisper.tokens_per_second
        return [(word, starts[first], starts[end]) for word, first, end in token_words(tokens, tokenizer.decode)]


def _folder(model: str) -> str:
    """Where the model is in CTranslate2's format. OpenAI's names stand for faster-whisper's converted copies."""
    from faster_whisper import download_model

    name = "large-v1" if model == "openai/whisper-large" else model.removeprefix("openai/whisper-")
    folder = model if Path(model).is_dir() else download_model(name)
    if missing := [file for file in ("model.bin", "tokenizer.json") if not Path(folder, file).is_file()]:
        raise ValueError(
            f"it has no {missing[0]}. If it is a Transformers model, convert it, and give --model the new folder:\n"
            "  pip install transformers torch\n"
            f"  ct2-transformers-converter --model {shlex.quote(model)} --output_dir NEW --copy_files tokenizer.json"
        )
    return folder


def token_words(tokens: list[int], decode: Callable[[list[int]], str]) -> list[tuple[str, int, int]]:
    """Each word with its tokens [first, end), without surrounding punctuation, which aligns with pauses.

    In a script without spaces, a word is the fewest tokens that make whole characters.
    """
    words: list[tuple[str, int, int]] = []
    first, between = 0, " "
    for end in range(1, len(tokens) + 1):
        text = decode(tokens[first:end])
        if text.endswith("\N{REPLACEMENT CHARACTER}"):  # the character's other bytes are still to come
            continue
        if not any(unicodedata.category(letter)[0] in "LMN" for letter in text):
            between += text
        elif any(map(str.isspace, between + text)) or is_unspaced(text[0]):
            words.append(("".join(text.split()), first, end))
            between = ""
        else:
            words[-1] = words[-1][0] + between + text, words[-1][1], end
            between = ""
        first = end
    return words
