"""External embeddings: from the user's function of a side, or from an .npz file with a vector for each side id."""

import secrets
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast.corpus.side import Side
from kwfast.corpus.words import Words
from kwfast.errors import InputError
from kwfast.extractors.background import Background
from kwfast.extractors.base import Extractor, Units
from kwfast.extractors.utterance import Utterance
from kwfast.formats.text import PathLike, file_status
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.store.records import identity
from kwfast.store.schema import stored
from kwfast.store.shards import Rows

Function = Callable[[Side], ArrayLike | None]

_MOST_BYTES = 2**33
_SIDES_FOR_THE_MEAN = 300


@stored("name mean")
class External(Extractor):
    name: str
    mean: np.ndarray  # of the background
    part: Function | dict[str, np.ndarray] | None = None
    digest: str = ""

    kind = "external"
    needs_frontends, takes_part = False, True

    @classmethod
    def fit(cls, name: str, units: Units, background: Background) -> Self:
        unfitted = cls(name, np.zeros(0))
        unfitted = unfitted.with_part(background.parts[name]) if name in background.parts else unfitted
        unfitted._check_part()
        found = background.map("Reading vectors", unfitted._vector, background.ids()[:_SIDES_FOR_THE_MEAN])
        vectors = [vector for vector in found if vector is not None]
        if len({len(vector) for vector in vectors}) != 1:
            raise InputError(f"the units {name!r} need vectors, all of one length, for the background's side ids")
        return replace(unfitted, mean=np.mean(vectors, axis=0))

    def with_part(self, part: Function | PathLike) -> Self:
        if callable(part):
            return replace(self, part=part, digest=getattr(part, "digest", None) or secrets.token_hex(16))
        return replace(self, part=(vectors := _read_vectors(part)), digest=identity(vectors))

    @property
    def part_digest(self) -> str:
        return self.digest

    def extract(self, utterance: Utterance) -> Rows:
        vector = self._vector(utterance) if utterance.warp == 1 and utterance.speech.any() else None
        return {"vector": self.mean if vector is None else vector, "present": np.array(vector is not None)}

    def vectors(self, rows: Rows, tau: float, *, scaled: bool) -> list[np.ndarray]:
        return [rows["vector"] - self.mean]

    def _vector(self, utterance: Utterance) -> np.ndarray | None:
        """A part that looks its vectors up cannot honour a mask or damage, and would score the side as it was."""
        vector = self._given(utterance.side if utterance.mask is None else _MaskedSide(utterance), utterance.id)
        if utterance.whole or vector is None:
            return vector
        return None if np.all(vector == self._given(utterance.side, utterance.id)) else vector

    def _given(self, side: Side, id: str) -> np.ndarray | None:
        part = self._check_part()
        if (given := part.get(id or side.information.get("id", "")) if isinstance(part, dict) else part(side)) is None:
            return None
        vector, size = np.asarray(given, np.float32), len(self.mean)
        if vector.ndim != 1 or size not in (0, len(vector)) or not vector.size or not np.isfinite(vector).all():
            wanted = f"a row of {size or 'some'} finite numbers"
            raise InputError(f"the external vector of {side.name} has the shape {vector.shape}, not {wanted}")
        return vector

    def _check_part(self) -> Function | dict[str, np.ndarray]:
        if self.part is None:
            cure = f"give parts={{{self.name!r}: a function or an .npz file}}, or --vectors {self.name}=FILE"
            raise InputError(f"the units {self.name!r} are external: {cure}")
        return self.part


class _MaskedSide(Side):
    """A side whose audio, features and words are those inside an utterance's mask, joined end to end."""

    def __init__(self, utterance: Utterance) -> None:
        vars(self).update(vars(utterance.side))
        self._samples = utterance.samples
        self._mask, self._words = np.asarray(utterance.mask), utterance.words

    def duration(self) -> float:
        return np.count_nonzero(self._mask) / FRAME_RATE

    def read_audio(self) -> tuple[np.ndarray, int]:
        samples, rate = self._samples()
        return samples[self._mask.take(np.arange(len(samples)) * FRAME_RATE // rate, mode="clip")], rate

    def read_features(self) -> np.ndarray:
        features = super().read_features()
        return features[self._mask.take(np.arange(len(features)), mode="clip")]

    def read_words(self, duration: float) -> Words | None:
        if (words := self._words) is None:
            return None
        cut = np.cumsum(~self._mask).take(np.rint(words.start * FRAME_RATE).astype(int), mode="clip") / FRAME_RATE
        return replace(words, start=words.start - cut, end=words.end - cut)


def _read_vectors(path: PathLike) -> dict[str, np.ndarray]:
    """Either an array for each side id, or `sides` (n,) and `vectors` (n, D)."""
    file_status(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {_MOST_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as file:
            named = zip(file["sides"], file["vectors"], strict=True) if "vectors" in file else file.items()
            return {str(side): np.asarray(vector, np.float32) for side, vector in named}
    except (OSError, ValueError, KeyError, TypeError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"is not an .npz file of vectors: {error}", path) from None
