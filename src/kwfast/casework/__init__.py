"""From raw scores to answers that can be relied on: the model, its results and watch-lists."""
