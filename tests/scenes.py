"""Simulated calls, made of recordings of one talker each."""

import numpy as np

RATE = 8000


def level(samples):
    return (0.05 * samples / np.sqrt(np.mean(samples**2))).astype(np.float32)


def conversation(voices, seconds):
    """Voices take turns of so many `seconds` each, until one runs out. Returns the samples, and whose each one is."""
    sizes = [round(each * RATE) for each in seconds]
    rounds = min(len(voice) // size for voice, size in zip(voices, sizes, strict=True))
    turns = [level(voice)[: rounds * size].reshape(rounds, size) for voice, size in zip(voices, sizes, strict=True)]
    return np.hstack(turns).ravel(), np.tile(np.repeat(np.arange(len(sizes)), sizes), rounds)


def owner_of(talker, owners):
    """Whose samples fill most of a talker's turns, and what share of them."""
    counts = np.bincount(np.concatenate([owners[int(start * RATE) : int(end * RATE)] for start, end in talker.turns]))
    return counts.argmax(), counts.max() / counts.sum()


def ringing(seconds):
    time = np.arange(seconds * RATE) / RATE
    return level((np.sin(2 * np.pi * 400 * time) + np.sin(2 * np.pi * 450 * time)) * (time % 3 < 1))


def melody(seconds, seed=0):
    """Plucked notes."""
    time, notes = (
        np.arange(RATE // 4) / RATE,
        220 * 2 ** (np.random.default_rng(seed).integers(0, 18, 4 * seconds) / 12),
    )
    partials = sum(np.sin(2 * np.pi * k * np.outer(notes, time)) / k for k in range(1, 6))
    return level((partials * np.exp(-6 * time)).ravel())
