"""Sharing a trial's score out among the words of its test recording.

With occupancies and norms held fixed, a linear system's score is a sum over frames, plus offsets.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kwfast.acoustic.units import word_frames
from kwfast.backend.combiners import Combiner
from kwfast.casework.calibration import Calibration
from kwfast.casework.fusers import Trials, assigned
from kwfast.systems.comparison import Case, Comparison
from kwfast.systems.engine import Engine
from kwfast.systems.extractors import Means, spoken_tokens
from kwfast.systems.heard import Heard
from kwfast.systems.listener import Recording
from kwfast.systems.scorers import LikelihoodScorer, VectorScorer

OUTSIDE_WORDS = "frames outside words"


class WordShare(NamedTuple):
    """A word's part of the llr: positive speaks for the same speaker. Times are seconds into the recording."""

    word: str
    start: float
    end: float
    share: float


@dataclass(frozen=True)
class Evidence:
    """The shares of the words and the named remainder add up to the llr."""

    words: list[WordShare]
    remainder: dict[str, float]


def explain(engine: Engine, calibration: Calibration, case: Case, found: Comparison) -> Evidence:
    """The evidence in a case of one trial."""
    recording, columns = case.heard.recording(int(case.tests[0])), calibration.columns(found)
    trial = Trials.of("llr", columns, found)
    by_frame, remainder = np.zeros(len(recording.speech)), {}
    for fuser, _ in assigned(calibration.fusers["llr"], trial):
        weights, remainder["calibration offset"] = fuser.terms(trial)
        for system, weight in weights.items():
            scorer = calibration.scorers[system]
            combiner = calibration.combiners.get(system)
            part_weights = _slopes(combiner, found.scores[scorer][0]) if combiner else np.ones(1)
            terms = _frame_terms(engine, scorer, case, found, weight * part_weights)
            name = f"{system} offset" if terms.any() else f"{system}, which has no share for each word"
            remainder[name] = weight * columns[system][0] - terms.sum()
            by_frame += terms
    fused = by_frame.sum() + sum(remainder.values())
    scale = float(calibration.llr(found)[0] / fused) if fused else 0.0  # the limits and the bound shrink all alike
    words, outside = _by_word(recording, scale * by_frame)
    return Evidence(words, {OUTSIDE_WORDS: outside} | {name: scale * float(rest) for name, rest in remainder.items()})


def _slopes(combiner: Combiner, scores: np.ndarray) -> np.ndarray:
    """The weight of each keyword's score in a combiner. Maximum entropy sees only decisions, so it has none."""
    if combiner.kind == "maxent":
        return np.zeros(len(scores))
    return combiner.apply(scores + np.eye(len(scores))) - combiner.apply(scores[None].astype(np.float64))


def _by_word(recording: Recording, by_frame: np.ndarray) -> tuple[list[WordShare], float]:
    if (words := recording.words) is None:
        return [], float(by_frame.sum())
    owners = np.full(len(by_frame), len(words))
    for number, (start, end) in enumerate(word_frames(words, len(by_frame)).tolist()):
        owners[start:end] = number
    *shares, outside = np.bincount(owners, by_frame, len(words) + 1).tolist()
    starts, ends = ((times + recording.side.start).round(6).tolist() for times in (words.start, words.end))
    return list(map(WordShare, words.text, starts, ends, shares)), outside


def _frame_terms(engine: Engine, name: str, case: Case, found: Comparison, part_weights: np.ndarray) -> np.ndarray:
    """Each frame's term in the weighted sum of a scorer's normalised scores; zeros if it is not linear in frames."""
    scorer, cohort = engine.scorers[name], engine.cohorts[name]
    target, heard = int(case.targets[0]), case.heard.one(int(case.tests[0]))
    terms = np.zeros(len(heard.recording(0).speech))
    if scorer.system.kernel != "linear" or not part_weights.any():
        return terms
    probes, own = scorer.probes(engine.extractors, heard), [case.own[case.tests[0]]]
    spreads = case.enrolments.spreads[name][[target]], cohort.test_spread(scorer, engine.extractors, probes, own)
    z_gains, t_gains = (np.nan_to_num(1 / spread[0, 1]) if spread.size else 0.0 for spread in spreads)
    versions = sum(spread.size > 0 for spread in spreads)
    planes = case.enrolments.planes[name]
    gains = np.broadcast_to((z_gains + t_gains) / versions if versions else 1.0, len(planes))
    if isinstance(scorer, LikelihoodScorer):
        return (
            part_weights[0] * gains[0] * _likelihood_terms(engine, scorer, planes[0].rows[target], heard.recording(0))
        )

    assert probes.vectors is not None
    vector = probes.vectors.values
    normal = np.zeros(vector.shape[1], np.float32)
    machines = scorer.choose(np.arange(len(planes))[None], found.telephone)[0]
    for weight, bounds, number in zip(part_weights, scorer.parts, machines, strict=True):
        if weight:
            row = gains[number] * planes[number].rows[target][0]
            if cohort.planes:  # the cohort's mean score is linear in the test's vector too
                row -= np.asarray(t_gains)[number] / versions * cohort.mean_normals[number]
            _, (length_factor,) = scorer.machines[number].project(vector[:, slice(*bounds)])
            normal[slice(*bounds)] = weight * length_factor * row
    return _vector_terms(engine, scorer, heard, vector[0], normal)


def _vector_terms(
    engine: Engine, scorer: VectorScorer, heard: Heard, vector: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    """Share out `normal @ vector`, less what a side with no speech would get."""
    recording, tau = heard.recording(0), scorer.system.tau
    nothing = {
        units: {field: np.zeros_like(row) for field, row in rows.items()} for units, rows in heard.tables.items()
    }
    blank = scorer.vectoriser(engine.extractors, replace(heard, tables=nothing)).values[0]
    contributions, first = normal * (vector - blank), 0
    terms = np.zeros(len(recording.speech))
    for units in scorer.system.units:
        extractor, rows = engine.extractors[units], heard.tables[units]
        for view, (moved,) in enumerate(extractor.vectors(rows, tau, scaled=False)):
            own, first = contributions[first : first + len(moved)], first + len(moved)
            if isinstance(extractor, Means):
                pool, (tokens, alignment) = extractor.pools[view], extractor.alignment(recording)
                slopes = np.divide(own, moved, out=np.zeros_like(own), where=moved != 0).reshape(pool.means.shape)
                slopes /= rows[f"occupancy_{view}"][0, ..., None] + tau
                offsets, frames = -np.vecdot(slopes, pool.means), recording.frames(extractor.frontends[view])
                found = pool.frame_terms(frames, tokens, slopes, offsets, alignment=alignment, n_threads=1)
                terms += np.bincount(tokens.frame_indices(), found, len(terms))
    return terms


def _likelihood_terms(engine: Engine, scorer: LikelihoodScorer, means: np.ndarray, recording: Recording) -> np.ndarray:
    """Each keyword's log-likelihood ratio, spread evenly over its frames. A GMM's top-N score is not shared out."""
    units, background = scorer.units(engine.extractors)
    if units.inventory is None:
        return np.zeros(len(recording.speech))
    frames, tokens = recording.frames(units.frontends[0]), spoken_tokens(units.inventory, recording)
    base = background.log_likelihood(frames, tokens, n_threads=1)
    tokens, base = tokens.take(np.flatnonzero(np.isfinite(base))), base[np.isfinite(base)]
    adapted = replace(background, means=means.reshape(background.means.shape))
    ratios = (adapted.log_likelihood(frames, tokens, n_threads=1) - base) / tokens.lengths / tokens.lengths.sum()
    return np.bincount(tokens.frame_indices(), np.repeat(ratios, tokens.lengths), len(recording.speech))
