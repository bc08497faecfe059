"""Words and their times from Whisper (Radford et al., 2023). PyTorch and transformers are an extra.

Decoding is greedy and in batches. The times come from a second, single pass over the decoded text, by aligning the
decoder's attention with the audio. Asking transformers for them instead would keep every attention matrix of the
encoder, which takes gigabytes and forgoes the fused attention kernel.
"""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kwfast.asr.recognition import RATE, Word
from kwfast.errors import InputError, KwfastError, suggestion
from kwfast.formats.transcript import is_unspaced

_STEPS_A_SECOND = 50  # of the encoder
_MOST_TOKENS = 440  # the decoder holds 448, its prompt included
_LOOP_REPEATS, _LOOP_TOKENS = 3, 24  # text is stuck once it ends in this many repeats, of this many tokens in all


class Whisper:
    """A `recognition.Recogniser`, by its name on the Hugging Face hub or from a folder."""

    def __init__(self, model: str, language: str | None = None) -> None:
        try:
            import torch
            import transformers
        except ImportError as error:
            raise KwfastError(f"transcribing needs an extra: pip install 'kwfast[transcribe]' ({error})") from error

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()  # it would garble kwfast's own progress bar
        try:
            kind = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False).model_type
            if kind != "whisper":
                raise ValueError(f"it is a {kind} model")
            self.processor: Any = transformers.WhisperProcessor.from_pretrained(model)
            self.model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(model, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise InputError(f"{model!r} cannot be loaded as a Whisper model: {error}") from error
        self.model.to("cuda" if torch.cuda.is_available() else "cpu")

        settings, shape = self.model.generation_config, self.model.config
        languages = [token.strip("<|>") for token in getattr(settings, "lang_to_id", None) or ["en"]]
        if language is not None and language not in languages:
            raise InputError(f"{model} has no language {language!r}{suggestion(language, languages)}")
        self.prompt = {"language": language, "task": "transcribe"} if len(languages) > 1 else {}
        upper_layers = range(shape.decoder_layers // 2, shape.decoder_layers)
        self.timing_heads = getattr(settings, "alignment_heads", None) or [
            (layer, head) for layer in upper_layers for head in range(shape.decoder_attention_heads)
        ]

    def __call__(self, pieces: Sequence[np.ndarray]) -> list[list[Word] | None]:
        import torch

        def stuck(tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([is_stuck(row) for row in tokens.tolist()], device=tokens.device)

        features = self.processor.feature_extractor(pieces, sampling_rate=RATE, return_tensors="pt").input_features
        with torch.inference_mode():
            self.model.set_attn_implementation("sdpa")
            encoded = self.model.get_encoder()(features.to(self.model.device))
            decoded = self.model.generate(
                encoder_outputs=encoded,
                **self.prompt,
                num_beams=1,
                max_new_tokens=_MOST_TOKENS,
                stopping_criteria=[stuck],
                return_timestamps=False,
                force_unique_generate_call=True,  # and so keep the prompt in the result
            )
            self.model.set_attn_implementation("eager")  # the only one that shows its weights
            return list(map(self._timed_words, decoded, encoded.last_hidden_state, map(len, pieces)))

    def _timed_words(self, sequence: Any, encoded: Any, samples: int) -> list[Word] | None:
        tokenizer = self.processor.tokenizer
        sequence = sequence[sequence != tokenizer.eos_token_id]
        places = np.flatnonzero(sequence.cpu().numpy() < tokenizer.eos_token_id)  # special tokens have higher ids
        tokens = sequence[places].tolist()
        if is_stuck(tokens) or len(tokens) >= _MOST_TOKENS:
            return None
        if not tokens:
            return []
        attention = self.model.get_decoder()(
            input_ids=sequence[None], encoder_hidden_states=encoded[None], output_attentions=True, use_cache=False
        ).cross_attentions
        # A token's audio is attended to at the position before it, which predicts it. The last row predicts the end.
        rows, steps = np.append(places - 1, places[-1]), samples * _STEPS_A_SECOND // RATE
        weights = np.stack([attention[layer][0, head, rows, :steps].cpu().numpy() for layer, head in self.timing_heads])
        weights /= weights.sum(axis=2, keepdims=True) + 1e-12
        weights = (weights - weights.mean(axis=1, keepdims=True)) / (weights.std(axis=1, keepdims=True) + 1e-12)
        starts = monotonic_starts(weights.mean(axis=0)) / _STEPS_A_SECOND
        return [(word, starts[first], starts[end]) for word, first, end in token_words(tokens, tokenizer.decode)]


def is_stuck(tokens: list[int]) -> bool:
    """Whether the text ends in a loop, as greedy decoding sometimes does."""
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1):
        length = max(_LOOP_REPEATS * period, _LOOP_TOKENS)
        if length <= len(tokens) and tokens[-length:-period] == tokens[period - length :]:
            return True
    return False


def monotonic_starts(affinity: np.ndarray) -> np.ndarray:
    """Share the steps among the rows of (rows, steps), in order, for the greatest sum. Gives each row's first step."""
    sums = np.pad(affinity.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    gains = np.empty_like(sums)  # of starting a row at each step, apart from where it ends
    best = sums[0]
    for row in range(1, len(sums)):
        gains[row] = best - sums[row]
        best = np.maximum.accumulate(gains[row]) + sums[row]
    starts, end = np.zeros(len(sums), np.intp), affinity.shape[1]
    for row in reversed(range(1, len(sums))):
        starts[row] = end = int(gains[row, : end + 1].argmax())
    return starts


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
