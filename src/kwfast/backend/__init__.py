"""From vectors to scores: transforms, SVMs, score normalisation and fusion."""
