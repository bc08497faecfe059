"""Stretches of time, as (n, 2) arrays of starts and ends in seconds."""

import numpy as np

from kwfast.errors import InputError
from kwfast.formats.transcript import Transcript


def checked_spans(segments: object) -> np.ndarray:
    try:
        spans = np.array(segments, float)
    except (TypeError, ValueError, OverflowError):
        spans = np.empty(0)
    if spans.ndim != 2 or spans.shape[1] != 2 or not len(spans):
        raise InputError("segments must be a list of one or more (start, end), in seconds")
    if (faulty := ~((spans[:, 0] >= 0) & (spans[:, 0] < spans[:, 1]) & np.isfinite(spans[:, 1]))).any():
        raise InputError(f"the segment {tuple(spans[faulty.argmax()].tolist())} needs 0 <= start < end")
    return spans


def covers(spans: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Whether each time lies in any of the spans, which may overlap and come in any order."""
    opened, closed = (np.searchsorted(np.sort(edges), times, side="right") for edges in spans.T)
    return opened > closed


def common_spans(within: list[np.ndarray], outside: np.ndarray) -> np.ndarray:
    """The time that lies in every one of `within` and not in `outside`, as sorted spans that do not touch."""
    edges = np.unique(np.concatenate([*within, outside]))
    kept = np.all([covers(spans, edges) for spans in within], axis=0) & ~covers(outside, edges)
    return edges[np.diff(kept, prepend=False)].reshape(-1, 2)


def turns(transcript: Transcript, own: np.ndarray, last: float) -> tuple[np.ndarray, np.ndarray]:
    """The runs of a talker's `own` words, pauses included, and the words of everybody else, that end by `last`."""
    timed = np.flatnonzero((transcript.start < transcript.end) & (transcript.end <= last))
    timed = timed[np.argsort(transcript.start[timed], kind="stable")]
    words, own = np.stack([transcript.start[timed], transcript.end[timed]], axis=1), own[timed]
    pauses = np.stack([words[:-1, 0], words[1:, 1]], axis=1)[own[:-1] & own[1:]]
    return np.concatenate([words[own], pauses]), words[~own]
