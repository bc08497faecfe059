"""HMMs and GMMs: training, units, statistics and adaptation."""
