import csv
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import soundfile

from kwfast.frontend.features import Analysis, analyse
from kwfast.frontend.signal import Signal


class Recorded(NamedTuple):
    samples: np.ndarray
    rate: int
    words: np.ndarray  # (n, 2) frames
    analysis: Analysis


@pytest.fixture(scope="session")
def recorded(shared):
    """Loads the first `count` dev sides of a real corpus, where neighbours share a speaker."""

    @cache
    def load(corpus, count):
        folder, words, found = shared / corpus, defaultdict(list), []
        with (folder / "sides.tsv").open() as table:
            rows = [row for row in csv.DictReader(table, delimiter="\t") if row["set"] == "dev"][:count]
        for side, _, start, length, *_ in map(str.split, (folder / "words.ctm").read_text().splitlines()):
            words[side].append((float(start), float(start) + float(length)))
        for row in rows:
            samples, rate = soundfile.read(folder / row["audio"], dtype="float32")
            frames = np.rint(np.multiply(words[row["side"]], 100)).astype(np.int64)
            found.append(Recorded(samples, rate, frames, analyse(Signal(samples, rate), [], pitch=False)))
        return found

    return load


@pytest.fixture(scope="session")
def sides(recorded):
    return recorded("libri-sides", 24)


@pytest.fixture(scope="session")
def phrases(recorded):
    return recorded("an4-phrases", 120)
