"""A record of fixed size for each listed speaker, from which all their llrs can be estimated in one quick pass.

It holds their quality measures and, for each linear back end, their row in 8 bits a value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kwfast._ext.quantised import BLOCK, products
from kwfast.acoustic.threads import thread_count
from kwfast.extractors.statistics import Statistics
from kwfast.scoring.cohort import normalised
from kwfast.scoring.embeddings import EmbeddingScorer
from kwfast.scoring.enrolment import Enrolments
from kwfast.scoring.raw import RawScores
from kwfast.scoring.scorer import Scorer
from kwfast.scoring.systems import Systems
from kwfast.scoring.vectors import VectorScorer

Columns = dict[str, np.ndarray]  # the fields of many summaries

_MEASURES = ("sides", "seconds", "snr", "mic", "tel", "english")
_CODES_A_THREAD = 2**22


def is_linear(scorer: Scorer) -> bool:
    """Whether its scores are products of a speaker's row and a test's."""
    return isinstance(scorer, EmbeddingScorer) or (
        isinstance(scorer, VectorScorer) and scorer.system.kernel == "linear"
    )


def summaries(systems: Systems, speakers: Enrolments) -> np.ndarray:
    """A record for each speaker."""
    quality = speakers.mean_quality
    widths = [speakers.models[name][0].rows.values.shape[1] for name in sorted(systems.scorers)]
    records = np.zeros(len(speakers), _layout(systems, widths))
    records["widths"] = widths
    for name in _measures(systems):
        records[name] = quality.get(name, np.nan)
    for name, mismatch in systems.mismatch.items():
        records[f"distance {name}"] = mismatch.distances(quality[name])
    for name, scorer in systems.scorers.items():
        if is_linear(scorer):
            records[f"biases {name}"] = np.stack([models.biases for models in speakers.models[name]], axis=1)
            records[f"z-norms {name}"] = speakers.z_norms[name]
            for number, models in enumerate(speakers.models[name]):
                rows = models.rows.values
                rows = scorer.projected(rows) if isinstance(scorer, EmbeddingScorer) else rows
                records[f"codes {number} {name}"], records[f"scales {number} {name}"] = quantised(rows)
    return records


def as_records(systems: Systems, content: bytes) -> np.ndarray:
    """From the bytes of one or more summaries."""
    return np.frombuffer(content, _layout(systems, np.frombuffer(content, "<i4", len(systems.scorers)).tolist()))


def _measures(systems: Systems) -> list[str]:
    return [*_MEASURES, *(f"fit {units}" for units in sorted(systems.extractors))]


def _layout(systems: Systems, widths: list[int]) -> np.dtype:
    """A record starts with the width of each scorer's rows, since a model does not know that of its embeddings."""
    fields: list[tuple] = [("widths", "<i4", (len(widths),))]
    fields += [(name, "<f4") for name in (*_measures(systems), *(f"distance {n}" for n in sorted(systems.mismatch)))]
    for (name, scorer), width in zip(sorted(systems.scorers.items()), widths, strict=True):
        if is_linear(scorer):
            each = [end - first for first, end in _parts(scorer)] if isinstance(scorer, VectorScorer) else [width]
            z_norms = (2, len(each) if systems.cohorts[name].vectors else 0)
            fields += [(f"biases {name}", "<f4", (len(each),)), (f"z-norms {name}", "<f4", z_norms)]
            for number, blocks in enumerate(-(-size // BLOCK) for size in each):
                fields += [
                    (f"codes {number} {name}", "i1", (blocks, BLOCK)),
                    (f"scales {number} {name}", "<f4", (blocks,)),
                ]
    return np.dtype(fields)


def _parts(scorer: VectorScorer) -> tuple[tuple[int, int], ...]:
    """The columns of each back end."""
    return scorer.parts * (len(scorer.back_ends) // len(scorer.parts))


def quantised(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes (n, blocks, BLOCK) and the scales (n, blocks) of (n, D) rows."""
    blocks = _in_blocks(rows)
    scales = abs(blocks).max(axis=2) / 127
    return np.rint(blocks / np.where(scales > 0, scales, 1)[..., None]).astype(np.int8), scales


def summarised_row(summary: np.void, scorer: str, dimensions: int) -> np.ndarray:
    """(D,) a speaker's row for a scorer's first back end."""
    return (summary[f"codes 0 {scorer}"] * summary[f"scales 0 {scorer}"][:, None]).ravel()[:dimensions]


@dataclass(frozen=True)
class RoughTrials:
    """One talker against summaries. Audio and channels that they share, and classes of trials, are not allowed for."""

    systems: Systems
    test: Statistics  # of one side
    recordings: list[np.ndarray]

    def raw(self, columns: Columns) -> RawScores:
        count, profiles = len(columns["sides"]), self.test.profiles
        test = {f"distance {name}": each.distances(profiles[name]) for name, each in self.systems.mismatch.items()}
        test |= {name: each for name, each in self.quality.items() if name in (*columns, "tries", "share")}
        return RawScores(
            np.arange(count),
            {name: self.scores(name, columns) for name in self.systems.scorers},
            {name: np.repeat(value, count) for name, value in test.items()},
            {name: values for name, values in columns.items() if values.ndim == 1},
            {name: np.zeros((count, 2)) for name in self.systems.mismatch},
            {},
            np.zeros(count),
        )

    def scores(self, name: str, columns: Columns) -> np.ndarray:
        """(n, parts) for one scorer, as in `Trials.score`."""
        scorer, (rows, t_norm) = self.systems.scorers[name], self._tests[name]
        scores = columns[f"biases {name}"].copy()
        for number, row in enumerate(rows):
            codes, scales = columns[f"codes {number} {name}"], columns[f"scales {number} {name}"]
            threads = 1 if codes.size < 2 * _CODES_A_THREAD else min(thread_count(), codes.size // _CODES_A_THREAD)
            scores[:, number] += np.nan if row is None else products(codes, scales, row, threads)
        scores = normalised(scores, [columns[f"z-norms {name}"], t_norm])
        if scorer.system.english_only:
            scores[(columns["english"] != 1) | (self.quality["english"] != 1)] = np.nan
        return scorer.by_channel(scores, columns["tel"] == 1 if self.quality["tel"][0] else np.zeros(1, bool))

    @cached_property
    def quality(self) -> Columns:
        return self.test.quality

    @cached_property
    def _tests(self) -> dict[str, tuple[list[np.ndarray | None], np.ndarray]]:
        """For each scorer, the test's row for each back end, or None if it has no data there; and its T-norm."""
        tests = {}
        for name, scorer in self.systems.scorers.items():
            vectors = scorer.vectors(self.test)
            rows = [
                _in_blocks(row)[0] if vectors.present[0, number % vectors.present.shape[1]] else None
                for number, row in enumerate(_test_rows(scorer, vectors.values))
            ]
            tests[name] = rows, self.systems.cohorts[name].t_norm(scorer, vectors, self.recordings)
        return tests


def _test_rows(scorer: Scorer, vectors: np.ndarray) -> Iterator[np.ndarray]:
    if isinstance(scorer, EmbeddingScorer):
        yield scorer.projected(vectors)
    elif isinstance(scorer, VectorScorer):
        for back_end, columns in zip(scorer.back_ends, _parts(scorer), strict=True):
            yield back_end.project(vectors[:, slice(*columns)])[0]


def _in_blocks(rows: np.ndarray) -> np.ndarray:
    blocks = np.zeros((len(rows), -(-rows.shape[1] // BLOCK) * BLOCK), np.float32)
    blocks[:, : rows.shape[1]] = rows
    return blocks.reshape(len(rows), -1, BLOCK)
