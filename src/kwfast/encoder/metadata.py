"""What an encoder takes and gives, from the metadata that sherpa-onnx's export scripts write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from kwfast.errors import InputError
from kwfast.formats.text import PathLike
from kwfast.frontend.fbank import Window

FILTERS = 80

# Each toolkit's window, and whether its samples lie in -1..1 ("1") or in the range of 16-bit integers ("0").
_TOOLKITS: dict[str, tuple[Window, str]] = {"3d-speaker": ("povey", "1"), "wespeaker": ("hamming", "0")}

Shape = Sequence[int | None]  # None where any size will do


@dataclass(frozen=True)
class Metadata:
    rate: int
    window: Window
    full_scale: float  # the value of the largest sample
    dimension: int  # of an embedding

    @classmethod
    def parse(
        cls, properties: Mapping[str, str], inputs: Sequence[Shape], outputs: Sequence[Shape], path: PathLike
    ) -> Self:
        """Refuses whatever it does not know, since the wrong front end gives poor embeddings and no error."""

        def one_of(key: str, *known: str, default: str | None = None) -> str:
            value = properties.get(key, default)
            if value is None or value not in known:
                found = f"has no {key}" if value is None else f"gives {key} as {value!r}"
                raise InputError(
                    f"its metadata {found}, and kwfast understands {' or '.join(map(repr, known))}. "
                    "Use one of sherpa-onnx's exports of a 3D-Speaker or WeSpeaker model",
                    path,
                )
            return value

        window, usual_scale = _TOOLKITS[one_of("framework", *_TOOLKITS)]
        rate = int(one_of("sample_rate", "8000", "16000"))
        normalised = one_of("normalize_samples", "0", "1", default=usual_scale) == "1"
        # Both toolkits subtract the features' mean, though only 3D-Speaker's exports say so.
        one_of("feature_normalize_type", "global-mean", "", default="")
        if [tuple(shape[1:]) for shape in inputs] != [(None, FILTERS)]:
            raise InputError(f"must take one input, of shape (batch, any number of frames, {FILTERS})", path)
        dimension = properties.get("output_dim", "")
        if not dimension.isdecimal() or [tuple(shape[1:]) for shape in outputs] not in ([(int(dimension),)], [(None,)]):
            raise InputError("must give one output, of shape (batch, the output_dim in its metadata)", path)
        return cls(rate, window, 1.0 if normalised else 32768.0, int(dimension))
