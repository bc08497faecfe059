"""Reading what earlier releases wrote: a function for each old format version turns its records into the next one's."""

from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from kwfast.store.schema import LIST_FILE, MODEL_FILE

Tree = dict[str, Any]

_VERSION_1_MEASURES = ["sides", "enrolled seconds", "test seconds", "tel-mic", "mic-mic", "lower snr", "snr difference"]
_VERSION_1_CAUTION = (
    "this model was trained by kwfast 0.1.0, on undamaged audio alone, and can accept strangers who share a codec or "
    "a noise; it also takes music and other talkers for the speaker; train it again"
)


def upgraded(tree: Tree, kind: str, version: int) -> Tree:
    for upgrade in (_from_version_1,)[version - 1 :]:
        tree = upgrade(tree, kind)
    return tree


def is_version_1_cache_entry(path: Path) -> bool:
    """Those have no signature, but start with a checksum of the rest."""
    if path.parent.name not in ("features", "stages"):
        return False
    content = memoryview(path.read_bytes())
    return content[:8] == xxhash.xxh3_64_digest(content[8:], seed=xxhash.xxh3_64_intdigest(b"0.1.0"))


def _from_version_1(tree: Tree, kind: str) -> Tree:
    if kind == MODEL_FILE:
        _upgrade_calibration(tree["calibration"])
        tree |= {"side_information": {}, "validation": [], "cautions": {"Retrain": _VERSION_1_CAUTION}}
        return _rename(tree | _upgraded_systems(tree["engine"]), listener="front_ends", known="known_audio")
    if kind == LIST_FILE and (enrolments := tree["enrolments"]):
        no_words = {"values": np.zeros(0, np.uint32), "offsets": np.zeros(len(tree["sources"]) + 1, np.int64)}
        enrolments |= enrolments["samples"] | {"words": no_words}
        enrolments["facts"]["unsaid"] = enrolments["facts"]["misfit"]  # words were then left out only as a whole
        _rename(enrolments, examples="vectors", facts="quality", planes="models", spreads="z_norms")
    return tree


def _upgraded_systems(systems: Tree) -> Tree:
    for mismatch in _rename(systems, novelties="mismatch")["mismatch"].values():
        mismatch["trained_precision"] = mismatch["precision"]
    systems["recipe"]["segment"] = False
    _rename(systems["listener"], frontends="views").update(segmenter=None, aligner=None)
    for name, extractor in systems["extractors"].items():
        extractor["kind"] = systems["recipe"]["units"][name]["kind"]
        if extractor["kind"] == "ngrams":
            extractor |= extractor["counter"]
            extractor["phones"]["kind"] = "words"
    for scorer in systems["scorers"].values():
        if scorer["type"] == "LikelihoodScorer":
            scorer |= {"kind": "likelihood", "ubm": systems["extractors"][scorer["system"]["units"][0]]}
        else:
            back_ends = [_rename(machine, directions="nap_directions") for machine in scorer["machines"]]
            scorer |= {"kind": "vectors", "back_ends": back_ends, "voices": None, **scorer["vectoriser"]}
    for cohort in systems["cohorts"].values():
        cohort |= cohort["probes"] or {"vectors": None, "spoken": []}
        _rename(cohort, planes="models", spoken="frames")
    return systems


def _upgrade_calibration(calibration: Tree) -> None:
    calibration["validity"] = _upgraded_limits(calibration["limits"])
    for fusers in calibration["fusers"].values():
        for fuser in fusers:
            _rename(fuser, conditioning="qmf")
            fuser.update(measures=_VERSION_1_MEASURES, channel_pairs=[0, 1, 2, 3, 4], damage=None)


def _upgraded_limits(limits: Tree) -> Tree:
    """Version 1 shrank the llr by degrees. Now there is no evidence from where it had shrunk to about half."""
    ranges: Tree = {}
    for limit in limits["limits"]:
        ends = ranges.setdefault(limit["fact"], np.array([-np.inf, np.inf]))
        ends[int(limit["worthless"] > limit["trusted"])] = (limit["trusted"] + limit["worthless"]) / 2
    scales = {name: np.array([usual, np.inf]) for name, usual in limits["novelties"].items()}
    return {"ranges": ranges, "scales": scales, "mismatches": np.array([0.85, 1.15]), "risks": np.array([0.0, 1.0])}


def _rename(record: Tree, **new_names: str) -> Tree:
    record |= {new: record.pop(old) for old, new in new_names.items()}
    return record
