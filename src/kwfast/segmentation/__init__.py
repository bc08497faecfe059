"""Whole calls: which frames hold speech, and whose it is."""
