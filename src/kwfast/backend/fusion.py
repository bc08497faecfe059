"""Bilinear fusion: one calibrated linear fuser for each class of side information.

Fusers are fitted from coarse to fine, each shrunk toward the one before, so each needs only the data it has:

1. systems weighted by what each adds to the others, calibrated as a whole;
2. free weights, pooled over all trials;
3. each class;
4. each pattern of absent systems within a class.

An absent system hands its weight to the present ones that predict it. For Gaussian scores that gives exactly the
likelihood ratio of the present systems, so a pattern that was never seen is calibrated too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kwfast.backend.arrays import Doubles, Indices, Mask, as_labels, members, require_positive
from kwfast.backend.logistic import fit_logistic
from kwfast.backend.standardise import as_scores, score_scales, standardised
from kwfast.errors import InputError
from kwfast.store import schema

# Precisions of the Gaussian priors on weights and offsets, for scores of unit variance.
_OVERALL_PRECISION = 0.05
_POOLED_PRECISION = 0.03
_GROUP_PRECISION = 4.0
_OFFSET_PRECISION = 0.2
_RIDGE = 0.3  # on the correlations, for the first weights
_LEAST_TRIALS = 5  # of each kind, for a group to get a fuser of its own
_LEAST_EIGENVALUE = 1e-3  # of the correlations, which are taken pair by pair and so need not fit together


@schema.stored(schema.FUSION)
class BilinearFusion:
    """Fusers of standardised scores. Each holds K weights and then an offset."""

    midpoints: Doubles  # (K,)
    gains: Doubles  # (K,), 0 for a system that fitting could learn nothing about
    correlations: Doubles  # (K, K) of the systems, within targets and within non-targets
    pooled: Doubles  # (K + 1,)
    by_class: dict[str, Doubles]
    by_pattern: dict[str, Doubles]  # keyed as in "101 english f", for the second of three systems absent

    @classmethod
    def fit(
        cls,
        scores: ArrayLike,
        is_target: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        speakers: ArrayLike | None = None,
        prior: float = 0.5,
        shrinkage: float = 1.0,
    ) -> Self:
        """Fit on `scores` (T, K), NaN where a system is absent, and each trial's class (T,).

        Trials that share a speaker are not independent. Given the speaker (T,) of each trial's model, evidence is
        counted in speakers rather than trials. `shrinkage` scales the strength of all the priors.
        """
        require_positive(shrinkage=shrinkage)
        scores = as_scores(scores)
        labels = as_labels(is_target, len(scores))
        midpoints, gains, separations = score_scales(scores, labels)
        present = ~np.isnan(scores) & (gains > 0)
        features = np.ones((len(scores), len(gains) + 1), order="F")
        features[:, :-1] = standardised(scores, midpoints, gains)
        correlations = _correlations(features[:, :-1], present, labels, separations)
        if not present.any():
            return cls(midpoints, gains, correlations, np.zeros(len(gains) + 1), {}, {})

        groups = _groups(present, classes)
        for _, pattern, rows in groups:
            if not pattern.all():
                features[rows] = features[rows] @ _handover(correlations, pattern).T
        units = None if speakers is None else _numbered(speakers, len(scores), "speakers")[1]
        trials = _Trials(labels, units, prior, shrinkage)

        heard = np.flatnonzero(present.any(axis=1))
        basis = np.zeros((len(gains) + 1, 2))
        basis[:-1, 0], basis[-1, 1] = _first_weights(correlations, separations), 1
        overall = basis @ trials.refit(features @ basis, heard, np.zeros(2), _OVERALL_PRECISION)
        pooled = trials.refit(features, heard, overall, _POOLED_PRECISION) if np.count_nonzero(gains) > 1 else overall

        by_class, by_pattern = {}, {}
        names = sorted({name for name, _, _ in groups})
        for name in names:
            own = [(pattern, rows) for other, pattern, rows in groups if other == name]
            fuser, class_rows = pooled, np.concatenate([rows for _, rows in own])
            if len(names) > 1 and trials.suffice(class_rows):
                fuser = by_class[name] = trials.refit(features, class_rows, pooled, _GROUP_PRECISION)
            for pattern, rows in own:
                if len(own) > 1 and trials.suffice(rows):
                    by_pattern[_key(pattern, name)] = trials.refit(features, rows, fuser, _GROUP_PRECISION)
        return cls(midpoints, gains, correlations, pooled, by_class, by_pattern)

    def apply(self, scores: ArrayLike, classes: ArrayLike | None = None) -> Doubles:
        """The log-likelihood ratio (T,) of each trial; 0 where every system is absent."""
        scores = as_scores(scores, len(self.gains))
        llr = np.zeros(len(scores))
        for name, pattern, rows in _groups(~np.isnan(scores), classes):
            weights, offset = self.terms(pattern, name)
            llr[rows] = scores.T.take(rows, axis=1)[pattern].T @ weights[pattern] + offset
        return llr

    def terms(self, present: ArrayLike, trial_class: str = "") -> tuple[Doubles, float]:
        """Weights (K,) of the raw scores, 0 for those not `present` (K,), and the offset, for one kind of trial."""
        pattern = np.asarray(present, np.bool_) & (self.gains > 0)
        if not pattern.any():
            return np.zeros(len(pattern)), 0.0
        fuser = self.by_pattern.get(_key(pattern, trial_class), self.by_class.get(trial_class, self.pooled))
        fuser = fuser @ _handover(self.correlations, pattern)
        weights = fuser[:-1] * self.gains
        return weights, float(fuser[-1] - weights @ self.midpoints)


@dataclass(frozen=True)
class _Trials:
    """What all the fits share."""

    labels: Mask
    speakers: Indices | None
    prior: float
    shrinkage: float

    def suffice(self, rows: Indices) -> bool:
        return _LEAST_TRIALS <= int(np.count_nonzero(self.labels[rows])) <= len(rows) - _LEAST_TRIALS

    def refit(self, features: Doubles, rows: Indices, parent: Doubles, precision: float) -> Doubles:
        """The fuser of these rows, shrunk toward `parent`. Their share of targets does not leak into its offset."""
        labels = self.labels[rows]
        targets, others = self._independent(rows[labels]), self._independent(rows[~labels])
        evidence = 1 / (self.prior**2 / targets + (1 - self.prior) ** 2 / others)
        penalty = np.append(np.full(len(parent) - 1, precision), _OFFSET_PRECISION) * self.shrinkage / evidence
        return fit_logistic(features.T.take(rows, axis=1).T, labels, prior=self.prior, penalty=penalty, centre=parent)

    def _independent(self, rows: Indices) -> int:
        return len(rows) if self.speakers is None else int(np.count_nonzero(np.bincount(self.speakers[rows])))


def _first_weights(correlations: Doubles, separations: Doubles) -> Doubles:
    """The linear discriminant, of unit variance, with a ridge and no negative weight.

    So like systems share their weight evenly, and a weak one that repeats a strong one gets none.
    """
    from scipy.optimize import nnls

    root = np.linalg.cholesky(correlations + _RIDGE * np.eye(len(separations)))
    signs = np.where(separations < 0, -1, 1)  # another tool's score may be a distance
    weights = signs * nnls(root.T * signs, np.linalg.solve(root, separations))[0]
    return weights / (np.sqrt(weights @ correlations @ weights) or 1)


def _correlations(values: Doubles, present: Mask, labels: Mask, separations: Doubles) -> Doubles:
    covariance = np.zeros((len(separations), len(separations)))
    for kind, mean in ((labels, separations / 2), (~labels, -separations / 2)):
        seen = (present.T & kind).astype(np.float64)
        deviations = (values - mean).T * seen
        covariance += deviations @ deviations.T / np.maximum(seen @ seen.T, 1) / 2
    np.fill_diagonal(covariance, 1)
    eigenvalues, vectors = np.linalg.eigh(covariance)
    return (vectors * np.maximum(eigenvalues, _LEAST_EIGENVALUE)) @ vectors.T


def _handover(correlations: Doubles, present: Mask) -> Doubles:
    """The matrix (K + 1, K + 1) that predicts all the standardised scores, and the constant, from those present."""
    matrix = np.zeros((len(present) + 1, len(present) + 1))
    known = correlations[present]
    matrix[:-1, np.flatnonzero(present)] = np.linalg.solve(known[:, present], known).T
    matrix[-1, -1] = 1
    return matrix


def _groups(present: Mask, classes: ArrayLike | None) -> list[tuple[str, Mask, Indices]]:
    """The class, pattern and rows of each group of like trials, leaving out those with no system present."""
    names, numbers = [""], np.zeros(len(present), np.intp)
    if classes is not None:
        names, numbers = _numbered(classes, len(present), "classes")
    codes = numbers
    for column in present.T[~present.all(axis=0)]:
        codes = 2 * codes + column
        codes = np.cumsum(np.bincount(codes) > 0)[codes]  # renumbered, so any number of systems fits
    return [(names[numbers[rows[0]]], present[rows[0]], rows) for rows in members(codes) if present[rows[0]].any()]


def _numbered(names: ArrayLike, trials: int, what: str) -> tuple[list[str], Indices]:
    given = np.asarray(names)
    if given.shape != (trials,):
        raise InputError(f"{what} must name one for each of the {trials} trials, not have the shape {given.shape}")
    distinct = np.unique(given)
    return [str(name) for name in distinct], np.searchsorted(distinct, given)


def _key(present: Mask, trial_class: str) -> str:
    return "".join("01"[bit] for bit in present.tolist()) + " " + trial_class
