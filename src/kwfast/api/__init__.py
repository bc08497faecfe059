"""What users hold: a model, its results and their evidence, watch-lists and stores."""
