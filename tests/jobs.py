"""What the tests of whole jobs share."""

import shutil

import numpy as np
import polars as pl

import kwfast
from kwfast.formats.scores import read_scores
from kwfast.formats.tables import read_table, write_table

# One small GMM: for tests of the plumbing, which any system would do for.
QUICK = {
    "frontends": {"mfcc": {"cepstra": 12, "normalise": "cmvn"}},
    "units": {"gmm": {"kind": "gmm", "frontends": ["mfcc"], "gaussians": 8}},
    "systems": {"gmm": {"units": ["gmm"], "tau": 4, "length_norm": True, "nap": "all", "norm": "t"}},
}


def quick(**system):
    return QUICK | {"systems": {"gmm": QUICK["systems"]["gmm"] | system}}


def scores(folder, name="short.eval"):
    return read_scores(folder / "scores" / f"{name}.tsv")


def assert_same_scores(one, other):
    for path in sorted((one / "scores").iterdir()):
        expected, found = scores(one, path.stem), scores(other, path.stem)
        assert found.select("model", "side").equals(expected.select("model", "side"))
        np.testing.assert_allclose(found["llr"], expected["llr"], atol=1e-3)


def copied(corpus, folder, change=lambda sides: sides):
    """A copy of a corpus, with `change` applied to its table of sides."""
    shutil.copytree(corpus, folder)
    write_table(folder / "sides.tsv", change(read_table(folder / "sides.tsv").frame))
    return folder


def with_label(corpus, table, name="short/eval"):
    trials = read_table(corpus / "conditions" / f"{name}.trials.tsv").frame
    return table.join(trials, on=["model", "side"]).with_columns(is_target=pl.col("label") == "target")


def words_of(side, shift=0.0):
    words = side.read_words(side.duration())
    return [
        (word, start + shift, end + shift) for word, start, end in zip(words.text, words.start, words.end, strict=True)
    ]


def remade(side, samples=None, **changes):
    """A side in memory, with other samples or options."""
    own, rate = side.read_audio()
    options = {"rate": rate, "words": words_of(side), **side.information} | changes
    return kwfast.Side(own if samples is None else samples, **options)


def after(lead, side):
    """A side with other samples before it."""
    samples, rate = side.read_audio()
    return remade(side, np.concatenate([lead, samples]), words=words_of(side, len(lead) / rate))


def thinned(corpus, keep):
    return corpus.without(entry.id for entry in corpus.select() if not keep(entry))
