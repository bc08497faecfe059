"""Rank normalisation and NAP as scikit-learn transformers."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from kwfast.backend.arrays import Floats
from kwfast.backend.nap import nuisance_directions, remove_directions
from kwfast.backend.rank import RankTable

_PRECISIONS = [np.float64, np.float32]


class RankNormalizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace each value by its rank among the background's values in that dimension, over their number.

    Parameters
    ----------
    ties : "mid" or "below"
        Equal values count half, or not at all, which keeps sparse counts sparse.
    n_threads : int, optional
        By default OMP_NUM_THREADS, or else every core.

    Examples
    --------
    >>> RankNormalizer().fit([[1.0], [2.0], [2.0], [4.0]]).transform([[2.0], [3.0]]).tolist()
    [[0.5], [0.75]]
    """

    def __init__(self, ties: str = "mid", *, n_threads: int | None = None) -> None:
        self.ties = ties
        self.n_threads = n_threads

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Keep the background, sorted, as `table_`.

        Parameters
        ----------
        X : array of (N, D)
            The background.
        y
            Not used.

        Returns
        -------
        RankNormalizer
            Itself.
        """
        self.table_ = RankTable.fit(validate_data(self, X, dtype=_PRECISIONS, ensure_all_finite=False), self.ties)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Rank vectors against the background.

        Parameters
        ----------
        X : array of (n, D)
            One vector a row.

        Returns
        -------
        array of (n, D)
            Values from 0 to 1.
        """
        check_is_fitted(self)
        vectors = validate_data(self, X, dtype=_PRECISIONS, ensure_all_finite=False, reset=False)
        return self.table_.apply(vectors, n_threads=self.n_threads)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class NAP(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Nuisance attribute projection: remove the directions in which one speaker's recordings differ most.

    Parameters
    ----------
    corank : int
        How many directions to remove.

    Examples
    --------
    >>> NAP(corank=1).fit([[0.0, 1.0], [2.0, 1.0], [5.0, 7.0]], ["a", "a", "b"]).transform([[3.0, 4.0]]).round(6)
    array([[0., 4.]])
    """

    def __init__(self, corank: int = 40) -> None:
        self.corank = corank

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the directions, as `components_`. The data may allow fewer than `corank`.

        Parameters
        ----------
        X : array of (n, D)
            One vector a row.
        y : array of (n,)
            Each row's speaker.

        Returns
        -------
        NAP
            Itself.
        """
        vectors, speakers = validate_data(self, X, y, dtype=_PRECISIONS, ensure_all_finite=False)
        self.components_ = nuisance_directions(vectors, speakers, self.corank)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Remove the directions.

        Parameters
        ----------
        X : array of (n, D)
            One vector a row.

        Returns
        -------
        array of (n, D)
            What is left of each vector.
        """
        check_is_fitted(self)
        vectors = validate_data(self, X, dtype=_PRECISIONS, order="C", copy=True, reset=False)
        remove_directions(vectors, self.components_)
        return vectors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.target_tags.required = True
        return tags
