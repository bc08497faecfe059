"""N-gram counts on one simulated minute, beside NumPy versions that are specialised to these very inputs."""

import io

import numpy as np
import pytest

from kwfast.acoustic.lattice_counts import lattice_counts
from kwfast.acoustic.ngrams import DEFAULT_BEAM as BEAM
from kwfast.acoustic.phone_loop import loop_counts
from kwfast.acoustic.pool import StatePool
from kwfast.acoustic.prosody import PITCH_BINS, pitch_bin_edges, pitch_counts
from kwfast.formats.slf import read_slf

FRAMES, PHONES, STATES, GAUSSIANS, DIMENSIONS, SCALE = 6000, 40, 3, 4, 40, 0.2
NODES_A_FRAME, LINKS_A_NODE = 8, 6
STARTS = np.arange(0, FRAMES, 60)
SPANS = np.column_stack([STARTS, STARTS + np.random.default_rng(0).integers(10, 40, len(STARTS))])
KEYWORDS = np.arange(len(SPANS)) % 52


@pytest.fixture(scope="module")
def slf(tmp_path_factory):
    """A phone lattice of 288,000 links, with its labels on the nodes."""
    rng = np.random.default_rng(0)
    last = FRAMES * NODES_A_FRAME
    source = np.arange(last).repeat(LINKS_A_NODE)
    frames = source // NODES_A_FRAME + rng.integers(3, 12, len(source))
    target = np.minimum(frames * NODES_A_FRAME + rng.integers(0, NODES_A_FRAME, len(source)), last)
    phones, scores = rng.integers(0, PHONES, last + 1), rng.normal(-20, 2, len(source))
    scores *= ((target - source) / 56) ** 0.5
    lines = [f"start=0 end={last}\nN={last + 1} L={len(source)}"]
    lines += [f"I={node} t={node // NODES_A_FRAME / 100:.2f} W=p{phone}" for node, phone in enumerate(phones)]
    lines += map("J={} S={} E={} a={:.4f}".format, range(len(source)), source, target, scores)
    path = tmp_path_factory.mktemp("lattice") / "side.slf"
    path.write_text("\n".join(lines) + "\n")
    return path


def numpy_read(path):
    """Knows the order of the fields, and checks nothing."""
    text = path.read_bytes()
    nodes, links = text[text.index(b"I=") : text.index(b"J=")], text[text.index(b"J=") :]
    return (
        np.loadtxt(io.BytesIO(nodes.translate(None, b"ItW=")), "i8,f8,U8"),
        np.loadtxt(io.BytesIO(links.translate(None, b"JSEa=")), "i8,i8,i8,f8"),
    )


def numpy_counts(source, target, phones, posteriors, keywords, node_posteriors):
    """The counts, in kwfast's order, of links without null labels."""

    def given(nodes):
        joint = np.bincount(nodes * PHONES + phones, posteriors, len(node_posteriors) * PHONES).reshape(-1, PHONES)
        return (joint / np.maximum(node_posteriors, 1e-30)[:, None]).astype(np.float32)

    pairs = given(target)[source] * posteriors.astype(np.float32)[:, None]
    link, first = np.nonzero(pairs > BEAM)
    pairs, pair_keys = pairs[link, first], first * PHONES + phones[link]
    triples = given(source)[target[link]] * pairs[:, None]
    pair, third = np.nonzero(triples > BEAM)
    bases = keywords * 3 * PHONES**3
    keys = [bases + phones, bases[link] + PHONES**3 + pair_keys]
    keys.append(bases[link[pair]] + 2 * PHONES**3 + pair_keys[pair] * PHONES + third)
    members = np.unique(np.concatenate(keys), return_inverse=True)[1]
    return np.bincount(members, np.concatenate([posteriors, pairs, triples[pair, third]]))


def numpy_lattice_counts(lattice, phones):
    """Like kwfast, starts from the forward sums. No link is under three frames, so three go in one step."""
    source, target, weights = lattice.source, lattice.target, lattice.log_weights.reshape(-1, LINKS_A_NODE)
    backward, targets, step = np.zeros(len(lattice.node_times)), target.reshape(weights.shape), 3 * NODES_A_FRAME
    for first in reversed(range(0, len(weights), step)):
        rows = slice(first, first + step)
        np.logaddexp.reduce(weights[rows] + backward[targets[rows]], axis=1, out=backward[rows])
    backward -= backward[0]
    logs = lattice.forward[source] + lattice.log_weights + backward[target]
    links = np.flatnonzero(logs > np.log(BEAM))
    midpoints = (source[links] // NODES_A_FRAME + target[links] // NODES_A_FRAME) / 2
    tokens = np.searchsorted(STARTS, midpoints, side="right") - 1
    inside = midpoints < SPANS[tokens, 1]
    links, tokens = links[inside], tokens[inside]
    nodes, ends = np.unique([source[links], target[links]], return_inverse=True)
    node_posteriors = np.exp(lattice.forward[nodes] + backward[nodes])
    return numpy_counts(*ends, phones[links], np.exp(logs[links]), KEYWORDS[tokens], node_posteriors)


def numpy_loop_counts(packed, stay, frames):
    """All tokens at once, in scaled float32 probabilities, which unlike kwfast's can underflow."""
    lengths = SPANS[:, 1] - SPANS[:, 0]
    order = np.argsort(-lengths)
    alive = np.arange(lengths.max())[:, None] < lengths[order]
    counts = alive.sum(axis=1)
    offsets = np.concatenate([[0], counts.cumsum()])
    times, tokens = np.nonzero(alive)
    x = frames[SPANS[order[tokens], 0] + times]
    logs = (np.hstack([np.ones_like(x[:, :1]), x, x * x]) @ packed).reshape(len(x), GAUSSIANS, -1)
    peak = logs.max(axis=1)
    logs = SCALE * (peak + np.log(np.exp(np.maximum(logs - peak[:, None], -80)).sum(axis=1)))
    emissions = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -25)).reshape(len(x), STATES, PHONES)

    stays, enters = np.empty_like(emissions), np.empty_like(emissions[:, 0])
    rest = np.zeros((len(SPANS), STATES + 1, PHONES), np.float32)  # the last row is the node after the unit
    rest[:, -1] = 1
    for time in reversed(range(len(counts))):
        rows, now = slice(offsets[time], offsets[time + 1]), rest[: counts[time]]
        staying = stay * now[:, :-1]
        total = staying + (1 - stay) * now[:, 1:]
        stays[rows] = staying / (total + 1e-37)
        total *= emissions[rows]
        now[:, :-1] = total / total.max(axis=(1, 2), keepdims=True)
        now[:, -1] = now[:, 0].mean(axis=1, keepdims=True)
        enters[rows] = now[:, 0] / (PHONES * now[:, -1] + 1e-37)

    def advanced(present, stays):
        moving = present * (1 - stays)
        present = present - moving
        present[:, 1:] += moving[:, :-1]
        return present, moving[:, -1]

    nodes, present = np.zeros((len(counts) + 1, len(SPANS))), np.zeros_like(rest[:, :-1])
    nodes[0] = 1
    for time, count in enumerate(counts):
        rows = slice(offsets[time], offsets[time + 1])
        enters[rows] *= nodes[time, :count, None]
        present[:count, 0] += enters[rows]
        present, leaving = advanced(present[:count], stays[rows])
        nodes[time + 1, :count] = leaving.sum(axis=1)

    rows, phones = np.nonzero(enters > BEAM)
    source, present = times[rows] * len(SPANS) + tokens[rows], np.zeros((len(rows), STATES), np.float32)
    present[:, 0], links, ones = enters[rows, phones], [], np.ones(STATES, np.float32)
    while len(rows):
        present, leaving = advanced(present, stays[rows, :, phones])
        likely, going = np.flatnonzero(leaving > BEAM), np.flatnonzero(present @ ones > BEAM)
        target = (times[rows[likely]] + 1) * len(SPANS) + tokens[rows[likely]]
        links.append((source[likely], target, phones[likely], leaving[likely]))
        rows, phones, source, present = rows[going], phones[going], source[going], present[going]
        rows = rows + counts[times[rows]]
    source, target, phones, posteriors = map(np.concatenate, zip(*links, strict=True))
    return numpy_counts(source, target, phones, posteriors, KEYWORDS[order[source % len(SPANS)]], nodes.ravel())


def numpy_pitch_counts(f0, edges):
    """The counts, in kwfast's order, of tokens that do not overlap."""
    steps, across = f0.reshape(-1, 4), np.ones(4)
    means = (steps @ across) / np.maximum((steps > 0) @ across, 1)
    midpoints = np.arange(2, len(f0), 4)
    tokens = np.searchsorted(STARTS, midpoints, side="right") - 1
    kept = np.flatnonzero((midpoints < SPANS[tokens, 1]) & (means > 0))
    bins, tokens = np.searchsorted(edges, means[kept], side="right"), tokens[kept]
    places, bases = kept + tokens, KEYWORDS[tokens] * 3 * PITCH_BINS**3
    pairs = bins[:-1] * PITCH_BINS + bins[1:]
    keys = (
        bases + bins,
        (bases[1:] + PITCH_BINS**3 + pairs)[places[1:] - places[:-1] == 1],
        (bases[2:] + 2 * PITCH_BINS**3 + pairs[:-1] * PITCH_BINS + bins[2:])[places[2:] - places[:-2] == 2],
    )
    return np.unique(np.concatenate(keys), return_counts=True)[1]


def assert_same_counts(counts, rival):
    """Rounding can move an occurrence across the beam."""
    assert len(counts.values) == pytest.approx(len(rival), rel=0.002)
    assert counts.values.sum() == pytest.approx(rival.sum(), rel=0.002)


def test_reading_slf(race, slf):
    links = numpy_read(slf)[1]
    np.testing.assert_allclose(read_slf(slf).log_weights, links["f3"])
    contenders = {"kwfast": lambda: read_slf(slf), "tuned NumPy": lambda: numpy_read(slf)}
    race("Reading an SLF lattice", contenders, work=len(links), unit="links", targets={"tuned NumPy": 1})


def test_lattice_counts(race, slf):
    lattice, symbols = read_slf(slf), {f"p{phone}": phone for phone in range(PHONES)}
    phones = np.array([symbols[label] for label in lattice.labels])
    contenders = {
        "kwfast": lambda: lattice_counts(lattice, symbols, SPANS, KEYWORDS),
        "tuned NumPy": lambda: numpy_lattice_counts(lattice, phones),
    }
    assert_same_counts(*(count() for count in contenders.values()))
    race("N-gram counts from a lattice", contenders, work=len(phones), unit="links", targets={"tuned NumPy": 2})


def test_loop_counts(race):
    rng = np.random.default_rng(0)
    shape = STATES * PHONES, GAUSSIANS, DIMENSIONS
    means, variances = rng.normal(0, 0.6, shape), rng.uniform(0.7, 1.3, shape)
    pool = StatePool(np.full(shape[:2], 1 / GAUSSIANS), means, variances, np.full(shape[0], 0.6))
    chains = np.arange(shape[0]).reshape(STATES, PHONES).T
    said = rng.choice(chains, FRAMES // 6).repeat(2)
    frames = rng.normal(means[said, rng.integers(0, GAUSSIANS, FRAMES)]).astype(np.float32)
    constants = -(np.log(variances) + means**2 / variances).sum(axis=2, keepdims=True) / 2
    packed = np.concatenate([constants, means / variances, -0.5 / variances], axis=2).T
    packed, units = packed.reshape(len(packed), -1).astype(np.float32), chains.tolist()
    contenders = {
        "kwfast": lambda: loop_counts(pool, units, frames, SPANS, KEYWORDS, acoustic_scale=SCALE),
        "tuned NumPy": lambda: numpy_loop_counts(packed, 0.6, frames),
    }
    assert_same_counts(*(count() for count in contenders.values()))
    work = np.ptp(SPANS, axis=1).sum()
    race(
        "N-gram counts from the open loop", contenders, work=work, unit="frames", targets={"tuned NumPy": 2}, rounds=15
    )


def test_pitch_counts(race):
    rng = np.random.default_rng(0)
    f0 = (150 + 40 * np.sin(rng.normal(0, 0.1, FRAMES).cumsum())) * (rng.random(FRAMES // 10) < 0.7).repeat(10)
    edges = pitch_bin_edges([f0])
    contenders = {
        "kwfast": lambda: pitch_counts(f0, edges, SPANS, KEYWORDS),
        "tuned NumPy": lambda: numpy_pitch_counts(f0, edges),
    }
    np.testing.assert_array_equal(contenders["kwfast"]().values, contenders["tuned NumPy"]())
    race("Pitch N-gram counts", contenders, work=FRAMES, unit="frames", targets={"tuned NumPy": 1}, rounds=100)
