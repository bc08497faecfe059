"""From statistics to the raw scores of trials."""

from kwfast.scoring import likelihood, vectors  # noqa: F401  (so that a stored model finds its kinds of scorer)
