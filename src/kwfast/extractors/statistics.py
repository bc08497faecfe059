"""What was measured in a batch of utterances. A run reads it from the store; `verify` extracts it on the spot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Self
from zlib import crc32

import numpy as np

from kwfast.corpus.information import is_english
from kwfast.extractors.base import Extractor
from kwfast.extractors.utterance import Utterance
from kwfast.frontend.profile import channel_profile
from kwfast.frontend.spectrum import FRAME_RATE
from kwfast.frontend.speech import quantile
from kwfast.store.ragged import join, take
from kwfast.store.shards import Rows

QUALITY = ""  # the table that every model has, beside one for each set of units
_RAGGED = _FINGERPRINT, _WORDS = "fingerprint", "words"  # its fields whose rows differ in length


def extract(utterance: Utterance, extractors: Mapping[str, Extractor], table: str) -> Rows:
    """An utterance's row in one table."""
    if table != QUALITY:
        return extractors[table].extract(utterance)
    measures: dict = {"seconds": np.count_nonzero(utterance.speech) / FRAME_RATE, "misfit": utterance.words_misfit}
    measures["unsaid"] = utterance.spoken.unsaid_share if utterance.spoken else 0
    if analysis := utterance.analysis:
        profiles = utterance.once("profiles", partial(channel_profile, analysis, utterance.speech))
        measures |= asdict(analysis.quality) | profiles
    if analysis and (turns := utterance.turns):
        hertz = analysis.pitch[0][utterance.speech[: analysis.pitch.shape[1]]]
        measures["log pitch"] = np.log(quantile(hertz[hertz > 0], 0.5)) if hertz.any() else np.nan
        measures |= turns.measures() | {"talker named": utterance.side.talker is not None}
        measures["tries"] = turns.tries if utterance.whole else 1  # an excerpt is of the main talker
    row = {name: np.array(value, np.float32) for name, value in measures.items()}
    said = utterance.words.text if utterance.words else ()
    return row | {_FINGERPRINT: utterance.fingerprint, _WORDS: np.unique(word_marks(said))}


def pooled(parts: Sequence[dict[str, Rows]], sample: Utterance, extractors: Mapping[str, Extractor]) -> dict[str, Rows]:
    """The tables of a long utterance, from those of its parts. Its quality is that of a `sample` of the whole."""
    tables = join(parts)
    seconds = tables[QUALITY]["seconds"]
    rows = {name: extractor.pooled(tables[name], seconds, sample) for name, extractor in extractors.items()}
    rows[QUALITY] = extract(sample, extractors, QUALITY) | {"seconds": seconds.sum()}
    return {name: stacked([row]) for name, row in rows.items()}


def word_marks(words: Sequence[str]) -> np.ndarray:
    """A hash of each word, by which a result can say that an enrolment holds it."""
    return np.array([crc32(word.encode()) for word in words], np.uint32)


def stacked(rows: Sequence[Rows]) -> Rows:
    columns = {field: [row[field] for row in rows] for field in rows[0]}
    return {
        field: np.fromiter(column, object) if field in _RAGGED else np.stack(column)
        for field, column in columns.items()
    }


@dataclass(frozen=True)
class Statistics:
    extractors: Mapping[str, Extractor]
    tables: dict[str, Rows]
    information: Sequence[Mapping[str, str]]
    digests: Sequence[str]  # of each side's recording
    utterance: Callable[[int], Utterance]  # for what works on frames: likelihoods, cuts and evidence

    @classmethod
    def of(cls, utterances: Sequence[Utterance], extractors: Mapping[str, Extractor]) -> Self:
        names, sides = [QUALITY, *extractors], [utterance.side for utterance in utterances]
        tables = {name: stacked([extract(utterance, extractors, name) for utterance in utterances]) for name in names}
        digests = [side.recording_digest() for side in sides]
        return cls(extractors, tables, [side.information for side in sides], digests, utterances.__getitem__)

    def __len__(self) -> int:
        return len(self.digests)

    @property
    def fingerprints(self) -> np.ndarray:
        return self.tables[QUALITY][_FINGERPRINT]

    @property
    def words(self) -> np.ndarray:
        """Each side's distinct `word_marks`."""
        return self.tables[QUALITY][_WORDS]

    @property
    def profiles(self) -> Rows:
        """(n, D) descriptions of each side's channel; none for features."""
        return {name: values for name, values in self.tables[QUALITY].items() if values.ndim == 2}

    @property
    def quality(self) -> Rows:
        """(n,) quality measures and side information, for calibration. NaN is unknown."""
        measures = {name: row for name, row in self.tables[QUALITY].items() if row.ndim == 1 and name not in _RAGGED}
        microphone = [{"tel": 0, "mic": 1}.get(side.get("channel_type", ""), np.nan) for side in self.information]
        measures["mic"] = np.array(microphone, np.float32)
        measures["tel"] = (measures["mic"] == 0).astype(np.float32)
        measures["english"] = np.array(list(map(is_english, self.information)), np.float32)
        for units, extractor in self.extractors.items():
            measures |= {f"{name} {units}": values for name, values in extractor.quality(self.tables[units]).items()}
        return measures

    def one(self, number: int) -> "Statistics":
        tables, chosen = take(self.tables, [number]), slice(number, number + 1)
        return Statistics(
            self.extractors, tables, self.information[chosen], self.digests[chosen], lambda _: self.utterance(number)
        )
