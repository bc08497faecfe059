"""Sides, words and trials: reading, checking, preparing and simulating a corpus."""
