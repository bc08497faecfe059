"""The 2004 paper's three ways to turn the scores of a trial's keyword SVMs into one."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast.backend.arrays import Doubles, as_labels, as_matrix
from kwfast.backend.liblinear import train_squared_hinge
from kwfast.backend.logistic import fit_logistic
from kwfast.backend.standardise import as_scores, score_scales, standardised
from kwfast.errors import InputError, suggestion
from kwfast.store import schema

KINDS = ("linear", "maxent", "svm")
_BLOCK = 2048  # trials, whose temporaries stay in the processor's cache


@schema.stored(schema.COMBINER)
class Combiner:
    """One score from K, any of which may be absent.

    linear: the mean of the scores that are present.
    maxent: maximum entropy (logistic regression) on whether each keyword accepts, rejects or is absent.
    svm: a linear SVM on the standardised scores, in which an absent one lies on its keyword's threshold.

    A keyword's threshold is midway between its mean target and non-target scores. An SVM's own threshold of zero
    will not do: trained on one or two positives, it rejects nearly everything.
    """

    kind: str
    thresholds: Doubles  # (K,)
    gains: Doubles  # (K,)
    weights: Doubles  # of the kind's features

    @classmethod
    def fit(cls, kind: str, scores: ArrayLike, is_target: ArrayLike) -> Self:
        """Fit on `scores` (T, K), NaN where a keyword is absent. Targets and non-targets weigh the same in all."""
        if kind not in KINDS:
            raise InputError(f"unknown combiner {kind!r}{suggestion(kind, KINDS)}")
        if kind == "linear":
            keywords = as_matrix(scores, "the scores").shape[1]
            return cls(kind, np.zeros(keywords), np.ones(keywords), np.empty(0))
        scores = as_scores(scores)
        labels = as_labels(is_target, len(scores))
        heard = ~np.isnan(scores).all(axis=1)
        if not heard.all():
            scores, labels = scores.T.compress(heard, axis=1).T, labels[heard]
        thresholds, gains, _ = score_scales(scores, labels)
        features = _features(kind, standardised(scores, thresholds, gains))
        targets, others = int(labels.sum()), int((~labels).sum())
        scarcer = min(targets, others)
        if scarcer == 0:  # no target trial, or no non-target trial, has any keyword, so there is nothing to learn
            weights = np.zeros(features.shape[1])
        elif kind == "maxent":
            weights = fit_logistic(features, labels, penalty=1 / scarcer)
        else:
            weights = train_squared_hinge(features, labels, (scarcer / targets, scarcer / others))
        return cls(kind, thresholds, gains, weights)

    def apply(self, scores: ArrayLike) -> Doubles:
        """The combined score (T,) of `scores` (T, K); NaN where every keyword is absent."""
        scores = as_matrix(scores, "the scores", len(self.gains))
        blocks = np.array_split(scores, 1 + len(scores) // _BLOCK)
        return np.concatenate([self._combined(as_scores(block)) for block in blocks])

    def _combined(self, scores: Doubles) -> Doubles:
        values = standardised(scores, self.thresholds, self.gains)
        counts = (~np.isnan(scores)).sum(axis=1, dtype=np.int32)
        if self.kind == "linear":
            combined = values.sum(axis=1) / np.maximum(counts, 1)
        else:
            combined = _features(self.kind, values) @ self.weights
        return np.where(counts > 0, combined, np.nan)


def _features(kind: str, values: Doubles) -> Doubles:
    parts = [values.T > 0, values.T < 0] if kind == "maxent" else [values.T]
    return np.vstack([*parts, np.ones(len(values))]).T
