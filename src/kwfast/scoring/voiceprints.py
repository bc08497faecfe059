"""An enrolled speaker in few bytes, with enough to score them and to train them again.

Where a system pools a speaker's sides, only their mean is kept. A long supervector is not kept at all: an SVM's normal,
which the speaker's summary holds, is a weighted sum of that mean and of impostors, so the weights give it back.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from kwfast.backend.back_end import inverse_lengths
from kwfast.frontend.fingerprint import filled_out, thinned
from kwfast.scoring.embeddings import EmbeddingScorer
from kwfast.scoring.enrolment import Enrolments
from kwfast.scoring.summaries import is_linear, summarised_row
from kwfast.scoring.systems import Systems
from kwfast.scoring.vectors import VectorScorer
from kwfast.store.blobs import from_blob, to_blob
from kwfast.store.schema import from_tree, to_tree

_LONG = 4096  # dimensions; a shorter vector is kept exactly


def whole_voiceprint(speaker: Enrolments) -> bytes:
    """With nothing rounded or left out."""
    return to_blob(_tree(speaker), compress=False)


def compact_voiceprint(systems: Systems, speaker: Enrolments) -> bytes:
    tree = _tree(speaker)
    if systems.front_ends.rate:
        tree["thin fingerprints"] = thinned(tree.pop("fingerprints")["values"])
    for name in systems.mismatch:  # repeats of a mean compress to almost nothing
        profiles = speaker.quality[name].values
        tree["quality"][name]["values"] = np.where(np.isnan(profiles), profiles, speaker.mean_quality[name])
    for name, scorer in systems.scorers.items():
        if isinstance(scorer, EmbeddingScorer):
            vectors = speaker.vectors[name].values
            tree["vectors"][name]["values"] = np.broadcast_to(vectors.mean(axis=0), vectors.shape)
    for name, scorer in _dual_scorers(systems).items():
        tree["vectors"][name] = {"weights": _dual_weights(scorer, speaker, name)}
        tree["models"][name][0]["rows"] = None
    return to_blob(tree)


def restored(
    systems: Systems, voiceprints: Sequence[bytes], summaries: Sequence[np.void | None], *, trainable: bool
) -> Enrolments:
    """A batch of speakers. Unless it is `trainable` it can only be scored, and is much quicker to make."""
    trees, dual = list(map(from_blob, voiceprints)), _dual_scorers(systems)
    for tree, summary in zip(trees, summaries, strict=True):
        if "thin fingerprints" in tree:
            tree["fingerprints"] = {"values": filled_out(tree.pop("thin fingerprints"))}
        for name, scorer in dual.items():
            model, vectors, sides = tree["models"][name][0], tree["vectors"][name], len(tree["information"]["values"])
            if summary is not None and model["rows"] is None:
                model["rows"] = {"values": summarised_row(summary, name, scorer.impostors.shape[1])[None]}
            if not trainable:
                tree["vectors"][name] = {"values": np.zeros((sides, 0), np.float32)}
            elif "weights" in vectors:
                mean = _mean(scorer, vectors["weights"], model["rows"]["values"][0], model["support"]["values"])
                tree["vectors"][name] = {"values": np.tile(mean, (sides, 1))}
    return from_tree(_joined(trees), Enrolments, np.asarray)


def recordings_in(voiceprint: bytes) -> np.ndarray:
    """As `Enrolments.recordings`."""
    return from_blob(voiceprint)["recordings"]["values"]


def _dual_scorers(systems: Systems) -> dict[str, VectorScorer]:
    return {
        name: scorer
        for name, scorer in systems.scorers.items()
        if isinstance(scorer, VectorScorer) and is_linear(scorer) and scorer.impostors.shape[1] >= _LONG
        if len(scorer.back_ends) == 1 and (scorer.back_ends[0].rule.pooled or not scorer.back_ends[0].rule.svm)
    }


def _dual_weights(scorer: VectorScorer, speaker: Enrolments, name: str) -> np.ndarray:
    """Of the normal and of each support vector, whose sum after NAP is the mean of the speaker's projected sides."""
    (back_end,), (model,), present = scorer.back_ends, speaker.models[name], speaker.present[name].values[:, 0]
    normal, support = model.rows[0][0], model.support[0]
    if np.isnan(model.biases[0]):
        return np.zeros(1 + len(support), np.float32)
    mean = back_end.project(speaker.vectors[name].values[present])[0].mean(axis=0)
    basis = np.concatenate([normal[None], scorer.impostors[support]])
    nuisance = basis @ back_end.directions.T
    gram = (basis @ basis.T - nuisance @ nuisance.T).astype(np.float64)
    return np.linalg.solve(gram + np.diag(gram.diagonal() * 1e-6 + 1e-30), basis @ mean).astype(np.float32)


def _mean(scorer: VectorScorer, weights: np.ndarray, normal: np.ndarray, support: np.ndarray) -> np.ndarray:
    """A vector that the back end projects to that mean.

    A mean of unit vectors is shorter than they are, and must stay so to weigh rightly beside a side that is added.
    Length normalisation multiplies all very short vectors by one factor, so the mean is divided by it.
    """
    mean = weights[0] * normal + weights[1:] @ scorer.impostors[support]
    return mean / inverse_lengths(np.zeros(1, np.float32)) if scorer.back_ends[0].rule.length_norm else mean


def _tree(speaker: Enrolments) -> dict[str, Any]:
    def without_offsets(node: Any) -> Any:
        if isinstance(node, dict):
            return {"values": node["values"]} if _is_ragged(node) else {k: without_offsets(v) for k, v in node.items()}
        return list(map(without_offsets, node)) if isinstance(node, list) else node

    return without_offsets(to_tree(speaker))


def _is_ragged(node: dict[str, Any]) -> bool:
    return isinstance(node.get("values"), np.ndarray)


def _joined(nodes: Sequence[Any]) -> Any:
    """As `ragged.join`, on trees of one speaker each, which is several times as fast as on their records."""
    if isinstance(first := nodes[0], np.ndarray):
        return np.concatenate(nodes)
    if isinstance(first, list):
        return [_joined(parts) for parts in zip(*nodes, strict=True)]
    tree = {key: _joined([node[key] for node in nodes]) for key in first}
    if _is_ragged(first):
        tree["offsets"] = np.array([0, *accumulate(len(node["values"]) for node in nodes)])
    return tree
