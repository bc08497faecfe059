"""Jobs over a corpus: training, scoring, tuning and recalibrating."""
