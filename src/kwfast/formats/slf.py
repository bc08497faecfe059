"""HTK's Standard Lattice Format, as HTK and PocketSphinx write it."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kwfast._ext.fields import FieldError, read_fields
from kwfast._ext.lattice import path_sums, sorted_links
from kwfast.errors import InputError
from kwfast.formats.mlf import unescaped
from kwfast.formats.text import PathLike, require_memory
from kwfast.formats.transcript import read_limited

MAX_BYTES = 2**30
MAX_NODES_AND_LINKS = 20_000_000
MAX_LINES = MAX_NODES_AND_LINKS + 1000
MAX_LOG_WEIGHT = 1e12  # beyond this, rounding in a path's sum swamps the differences between paths

_HEADER_FIELDS = {
    "sublattice": ("SUBLAT", "S"),
    "nodes": ("N", "NODES"),
    "links": ("L", "LINKS"),
    "wdpenalty": ("wdpenalty",),
    **{name: (name,) for name in ("start", "end", "base", "tscale", "acscale", "lmscale", "prscale")},
}
_BODY_FIELDS = {
    "label": ("W", "WORD"),
    "link": ("J",),
    "source": ("S", "START"),
    "target": ("E", "END"),
    "acoustic": ("a", "acoustic"),
    "language": ("l", "language"),
    "posterior": ("p",),
    "pronunciation": ("r",),
    "node": ("I",),
    "time": ("t", "time"),
}
_BYTES_A_RECORD = 240  # of memory, while a file is read
_SCALES = {"acoustic": "acscale", "language": "lmscale", "pronunciation": "prscale"}
_FIRST_RECORD = re.compile(rb"^[ \t]*[IJ]=", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Lattice:
    """A graph of labelled links without cycles. Link i spans `node_times[source[i]]` to `node_times[target[i]]`."""

    node_times: np.ndarray  # (N,) seconds
    source: np.ndarray  # (L,)
    target: np.ndarray  # (L,)
    labels: tuple[str, ...]  # (L,); "" on a null link
    log_weights: np.ndarray  # (L,) natural logs, with every scale applied; -inf on an impossible link
    start: int
    end: int
    link_order: np.ndarray = field(init=False, repr=False)  # (L,) each link after all that lead to it
    forward: np.ndarray = field(init=False, repr=False)  # (N,) log weight of all paths from the start to each node

    def __post_init__(self) -> None:
        for name, dtype in ("node_times", float), ("source", np.int64), ("target", np.int64), ("log_weights", float):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), dtype))
        n_nodes = len(self.node_times)
        if not self.source.shape == self.target.shape == self.log_weights.shape == (len(self.labels),):
            raise InputError("a lattice needs one source, target, label and weight for each link")
        for nodes in self.source, self.target, np.array([self.start, self.end]):
            if ((nodes < 0) | (nodes >= n_nodes)).any():
                raise InputError(f"the lattice names a node outside its {n_nodes}")
        if not np.isfinite(self.node_times).all():
            raise InputError("a node's time is not finite")
        if not ((np.abs(self.log_weights) < MAX_LOG_WEIGHT) | (self.log_weights == -np.inf)).all():
            raise InputError(f"a link's log weight is not a number within ±{MAX_LOG_WEIGHT:g}")
        order = sorted_links(self.source, self.target, n_nodes)
        if len(order) < len(self.labels):
            raise InputError("the lattice has a cycle")
        forward = path_sums(order, self.source, self.target, self.log_weights, n_nodes, self.start)
        if forward[self.end] == -np.inf:
            raise InputError("no path leads from the lattice's start to its end")
        object.__setattr__(self, "link_order", order)
        object.__setattr__(self, "forward", forward)


class _Records(NamedTuple):
    """Node or link lines: their columns, with NaN for an absent field, and their line numbers."""

    columns: dict[str, np.ndarray]
    lines: np.ndarray
    path: PathLike

    def refuse(self, faulty: np.ndarray, message: str) -> None:
        if faulty.any():
            raise InputError(message, self.path, int(self.lines[faulty.argmax()]))


def read_slf(path: PathLike) -> Lattice:
    """Reads one lattice, gzipped or not, with its labels on links or on nodes.

    A node's label ends at the node's time, as in HTK, unless PocketSphinx wrote the file: then it starts there.
    Where every link has a posterior (`p=`) and they are not all 1, the weights come from these and not from the scores.
    """
    text = read_limited(path, MAX_BYTES, MAX_LINES).encode()
    first_record = _FIRST_RECORD.search(text)
    if first_record is None:
        raise InputError("is not an SLF lattice: no line starts with I= or J=", path)
    head = text[: first_record.start()]
    header = _read_header(head, path)
    nodes, links, labels = _read_body(text[len(head) :], head.count(b"\n"), header, path)

    nodes.refuse(np.isnan(nodes.columns["time"]), "the node has no time (t=)")
    ids = nodes.columns["node"]
    nodes.refuse(_outside(ids, len(ids)), f"node ids must be whole numbers under the header's count of {len(ids)}")
    ids = ids.astype(np.int64)
    nodes.refuse(np.bincount(ids)[ids] > 1, "the node is defined more than once")
    by_id = np.argsort(ids)
    for name in "source", "target":
        links.refuse(_outside(links.columns[name], len(ids)), f"the link's {name} is not a node of the lattice")
    source, target = links.columns["source"].astype(np.int64), links.columns["target"].astype(np.int64)
    start = _terminal_node("start", header, target, len(ids), path)
    end = _terminal_node("end", header, source, len(ids), path)

    node_labels = np.nan_to_num(nodes.columns["label"][by_id], nan=-1).astype(np.int64)
    labels_start_at_nodes = b"by pocketsphinx" in head.lower() or labels[node_labels[start]] == "!SENT_START"
    inherited = node_labels[source if labels_start_at_nodes else target]
    link_labels = np.where(np.isnan(links.columns["label"]), inherited, links.columns["label"]).astype(np.int64)

    with np.errstate(all="ignore"):  # Lattice refuses whatever overflows
        times = nodes.columns["time"][by_id] * header.get("tscale", 1.0)
        weights = _weights_from_posteriors(links, source)
        if weights is None:
            weights = _weights_from_scores(links, header, (labels != "")[link_labels])
    try:
        return Lattice(times, source, target, tuple(labels[link_labels].tolist()), weights, start, end)
    except InputError as error:
        raise InputError(str(error), path) from None


def _read_header(head: bytes, path: PathLike) -> dict[str, float]:
    columns, words, _ = _read_columns(head, _HEADER_FIELDS, min(head.count(b"\n"), 1000), 0, path)
    header = {name: float(given[-1]) for name, column in columns.items() if len(given := column[~np.isnan(column)])}
    if words:
        raise InputError("sub-lattices are not supported; expand them first", path)
    if "nodes" not in header or "links" not in header:
        raise InputError("the header does not give the numbers of nodes and links (N= and L=)", path)
    if min(header["nodes"], header["links"]) < 1 or header["nodes"] + header["links"] > MAX_NODES_AND_LINKS:
        raise InputError(f"a lattice must have nodes and links, and at most {MAX_NODES_AND_LINKS:,} in all", path)
    if header.get("base", 0) < 0 or header.get("base") == 1 or header.get("tscale", 1) <= 0:
        raise InputError("base= must be 0 or a base of logarithms, and tscale= must be positive", path)
    return header


def _read_body(
    body: bytes, lines_before: int, header: dict[str, float], path: PathLike
) -> tuple[_Records, _Records, np.ndarray]:
    """The nodes, the links, and the labels that their `label` columns index. The last label, at -1, is null."""
    max_rows = min(int(header["nodes"] + header["links"]), len(body) // 4) + 1  # one more, to notice a surplus
    require_memory(_BYTES_A_RECORD * max_rows, path)
    columns, words, lines = _read_columns(body, _BODY_FIELDS, max_rows, lines_before, path)
    is_node, is_link = ~np.isnan(columns["node"]), ~np.isnan(columns["link"])
    _Records(columns, lines, path).refuse(is_node == is_link, "expected a node (I=) or a link (J=)")
    if (is_node.sum(), is_link.sum()) != (header["nodes"], header["links"]):
        raise InputError(
            f"the header promises {header['nodes']:.10g} nodes and {header['links']:.10g} links, "
            f"but {is_node.sum()} and {is_link.sum()} were read",
            path,
        )
    nodes, links = (
        _Records({name: column[chosen] for name, column in columns.items()}, lines[chosen], path)
        for chosen in (is_node, is_link)
    )
    return nodes, links, np.array([*map(_label, words), ""], object)


def _read_columns(
    text: bytes, fields: dict[str, tuple[str, ...]], max_rows: int, lines_before: int, path: PathLike
) -> tuple[dict[str, np.ndarray], list[bytes], np.ndarray]:
    try:
        table, words, lines = read_fields(text, list(fields.values()), max_rows)
    except FieldError as error:
        cause, offset = error.args
        shown = text[offset : offset + 40].split()[0].decode(errors="replace")
        raise InputError(f"{shown!r} {cause}", path, lines_before + text.count(b"\n", 0, offset) + 1) from None
    return dict(zip(fields, table, strict=True)), words, lines + lines_before


def _label(word: bytes) -> str:
    """A word without HTK's quotes and escapes. The null word is empty."""
    if len(word) > 1 and word[0] == word[-1] and word[0] in b"\"'":
        word = word[1:-1]
    word = unescaped(word)
    return "" if word == b"!NULL" else word.decode(errors="backslashreplace")


def _outside(ids: np.ndarray, count: int) -> np.ndarray:
    return (ids != np.floor(ids)) | (ids < 0) | (ids >= count)


def _terminal_node(name: str, header: dict[str, float], linked: np.ndarray, n_nodes: int, path: PathLike) -> int:
    """The start or end node: the header's, or else the only one that is not among the `linked`."""
    if name in header:
        if _outside(np.array(header[name]), n_nodes):
            raise InputError(f"{name}= is not a node of the lattice", path)
        return int(header[name])
    free = np.flatnonzero(np.bincount(linked, minlength=n_nodes) == 0)
    if len(free) == 0:
        raise InputError("the lattice has a cycle", path)
    if len(free) > 1:
        raise InputError(f"{len(free)} nodes could be the {name}, and the header has no {name}=", path)
    return int(free[0])


def _weights_from_posteriors(links: _Records, source: np.ndarray) -> np.ndarray | None:
    """Each link's share of what leaves its source: along a path, these multiply to the path's posterior."""
    posteriors = links.columns["posterior"]
    if np.isnan(posteriors).any() or (posteriors == 1).all():  # all 1: PocketSphinx had not computed them
        return None
    links.refuse(posteriors < 0, "the posterior (p=) is negative")
    return np.where(posteriors > 0, np.log(posteriors / np.bincount(source, posteriors)[source]), -np.inf)


def _weights_from_scores(links: _Records, header: dict[str, float], is_word: np.ndarray) -> np.ndarray:
    base = header.get("base", math.e)  # 0 means plain probabilities
    weights = is_word * header.get("wdpenalty", 0.0)
    for name, scale in _SCALES.items():
        scores = links.columns[name]
        if base == 0:
            links.refuse(scores < 0, "base=0 means probabilities, but a score is negative")
            scores = np.log(scores)
        if header.get(scale) != 0:
            weights += header.get(scale, 1.0) * np.where(np.isnan(scores), 0, scores)
    return weights * math.log(base or math.e)
