"""Fitting and adapting the within-speaker scatter of the systems that score embeddings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kwfast.api.model import is_default_encoder, pretrained
from kwfast.backend.wccn import within_speaker_scatter
from kwfast.corpus.corpus import Entry
from kwfast.errors import InputError
from kwfast.extractors.embedding import Embedding
from kwfast.pipeline.calibration_plan import repeated_speakers
from kwfast.pipeline.sampling import BackgroundSample
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.recipes.settings import System
from kwfast.scoring.embeddings import EmbeddingScorer
from kwfast.scoring.scorer import Scorer
from kwfast.scoring.systems import Systems

FEWEST_TO_ADAPT = 20  # speakers. Half are left out in turn, to give calibration honest scores
_MOST_DIMENSIONS = 4096


def embedding_scorer(store: StatisticsStore, background: BackgroundSample, system: System) -> EmbeddingScorer:
    """With the pretrained model's encoder, the background's scatter is averaged with the pretrained one."""
    if system.scorer != "wccn":
        return EmbeddingScorer(system, None)
    return EmbeddingScorer(system, _mean(own_scatter(store, background, system), _pretrained_scatter(store, system)))


def adapts(systems: Systems, reference: Sequence[Entry]) -> bool:
    """Whether `calibrate` on these sides refits any scatter."""
    has_wccn = any(system.scorer == "wccn" for system in systems.recipe.systems.values())
    return has_wccn and len(repeated_speakers(reference)) >= FEWEST_TO_ADAPT


def adapted_scorers(store: StatisticsStore, systems: Systems, sample: BackgroundSample) -> dict[str, Scorer]:
    """The scorers, with each scatter moved halfway to that of the sample."""
    scorers = dict(systems.scorers)
    for name, scorer in scorers.items():
        if isinstance(scorer, EmbeddingScorer) and scorer.system.scorer == "wccn":
            scorers[name] = replace(scorer, scatter=_mean(own_scatter(store, sample, scorer.system), scorer.scatter))
    return scorers


def own_scatter(store: StatisticsStore, sample: BackgroundSample, system: System) -> np.ndarray | None:
    """Of the sides that the system's `nap` names, with their damaged copies."""
    items = [item for item in sample.nap(system)[0] if item.warp == 1]
    store.ensure(items)
    if not (items := store.job.usable(items)):
        return None
    scorer = EmbeddingScorer(system, None)
    if (size := scorer.vectors(store.read(items[:1], system.units)).values.shape[1]) > _MOST_DIMENSIONS:
        raise InputError(f'scorer = "wccn" takes vectors of {_MOST_DIMENSIONS:,} dimensions at most, not {size:,}')
    vectors = scorer.vectors(store.read(items, system.units))
    present = vectors.present[:, 0]
    return within_speaker_scatter(vectors.values[present], np.array([item.speaker for item in items])[present])


def _pretrained_scatter(store: StatisticsStore, system: System) -> np.ndarray | None:
    own, *others = (store.extractors[name] for name in system.units)
    if others or not isinstance(own, Embedding) or not is_default_encoder(own.identity):
        return None
    scorer = pretrained().scorers["encoder_wccn"]
    assert isinstance(scorer, EmbeddingScorer)
    return scorer.scatter


def _mean(*scatters: np.ndarray | None) -> np.ndarray | None:
    known = [scatter for scatter in scatters if scatter is not None]
    return np.mean(known, axis=0) if known else None
