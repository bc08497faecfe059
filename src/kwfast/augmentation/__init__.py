"""Data augmentation: simulated everyday damage to audio, so that a model learns which differences are not the voice."""
