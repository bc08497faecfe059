"""The names in kwfast's files. Classes bind to them with `stored`, so renaming code changes no file and no identity.

To change a record, raise FORMAT_VERSION and add a function to upgrade.py. Recipes are stored under their TOML keys,
and each kind of extractor names its own fields.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Any, ClassVar, TypeVar, dataclass_transform, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

FORMAT_VERSION = 2

# The kinds of file.
MODEL_FILE, LIST_FILE, INDEX_FILE, SHARD_FILE = "model", "watch-list", "store index", "shard"

# A model.
SYSTEMS = "recipe front_ends extractors scorers cohorts known_audio mismatch side_information"
MODEL = f"{SYSTEMS} calibration validation description cautions trained_on identity voiceprint_identity"
FRONT_ENDS = "rate dimensions views pitch segmenter aligner"
SEGMENTER = "detector voices credit encoder"
SPEECH_DETECTOR = "whitening speech others"
VOICE_SPACE = "classes means projection"
ALIGNER = "frontend sounds calibration checks_times"
SOUND_MODELS = "inventory pool shortfall"
TEXT_CALIBRATION = "coefficients longest bound"
STATE_POOL = "weights means variances self_loops"
INVENTORY = "keywords symbols symbol_states lexicon letter_phones"
VOCABULARY = "keys frequencies"
TOKENS = "starts lengths chain_offsets chains"
VECTOR_SCORER = "system ranks impostors recordings voices parts back_ends"
LIKELIHOOD_SCORER = "system ubm"
RANK_TABLE = "trees size ties"
BACK_END = "rule nap_directions usable scales products"
TRAINING_RULE = "kernel svm length_norm pooled C cost_factor"
KERNEL = "name degree gamma coef0"
SPEAKER_MODELS = "rows row_weights impostor_weights biases support"
COHORT = "recordings models vectors frames"
VECTORS = "values present"
TOKEN_FRAMES = "frames tokens"
KNOWN_AUDIO = "digests fingerprints"
MISMATCH = "centre precision trained_precision"
RAGGED = "values offsets"

# Its calibration.
CALIBRATION = "scorers combiners fusers validity speakers alarms"
COMBINER = "kind thresholds gains weights"
FUSER = "systems needed fusion measures channel_pairs qmf damage outliers"
DAMAGE_CALIBRATION = "cues centres detector qmf"
FUSION = "midpoints gains correlations pooled by_class by_pattern"
QMF = "bounds centres scales coefficients covariance"
OUTLIERS = "gain shift share"
VALIDITY_RANGE = "ranges scales mismatches risks"
VALIDATION = "altered levels counts cllr min_cllr speakers ranges"
ALARM_RATES = "thresholds pairs"

# A watch-list. Its tables are in list_tables.py.
LIST_APPLICATION_ID = int.from_bytes(b"kwfl")
VERSION_1_LIST = "model sources enrolments"
SOURCE = "place digest sha256"
ENROLMENTS = "vectors present quality information recordings fingerprints words models z_norms"

# A store's index.
INDEX = "model sides units systems tables outputs"
INDEXED_SIDE = "speaker key variants features models"
INDEXED_UNITS = "table means"
INDEXED_SYSTEM = "units tau"

Class = TypeVar("Class", bound=type)
_ATTRIBUTES: dict[type, dict[str, str]] = {}  # for each class, the attribute behind each stored name


class Family:
    """A base for classes that stand in one another's place. A file tells them apart by `kind`."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, Any]]  # each family declares its own

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.kinds[cls.kind] = cls


@dataclass_transform(frozen_default=True)
def stored(names: str, *, eq: bool = True, **attributes: str) -> Callable[[Class], Class]:
    """Make a frozen dataclass, bound to a record's names. `attributes` gives those that it calls something else."""

    def bind(cls: Class) -> Class:
        _ATTRIBUTES[cls] = {name: attributes.get(name, name) for name in names.split()}
        return dataclass(frozen=True, eq=eq)(cls)  # type: ignore[return-value]

    return bind


def to_tree(value: Any) -> Any:
    """A value as dicts, lists, arrays and plain values, under its stored names."""
    if value is None or isinstance(value, str | int | np.ndarray):
        return value
    if isinstance(value, float | np.generic):
        return np.asarray(value).item()
    if isinstance(value, Mapping):
        return {key: to_tree(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_tree(item) for item in value]
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value)
    kind = {"kind": value.kind} if isinstance(value, Family) else {}
    return kind | {name: to_tree(getattr(value, attribute)) for name, attribute in _attributes(type(value)).items()}


def from_tree(node: Any, hint: Any, load_array: Callable[[Any], np.ndarray]) -> Any:
    """The value of the type `hint` that a tree describes."""
    if node is None or isinstance(node, str | int | float):
        return node
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin is UnionType:  # always with None
        return from_tree(node, inner[0], load_array)
    if origin is np.ndarray:
        return node if isinstance(node, np.ndarray) else load_array(node)  # an upgrade may make its own
    if origin is dict:
        return {key: from_tree(item, inner[1], load_array) for key, item in node.items()}
    if origin in (list, tuple):
        return origin(from_tree(item, inner[0], load_array) for item in node)
    if issubclass(origin, msgspec.Struct):
        return msgspec.convert(node, origin)
    if issubclass(origin, Family):
        if node["kind"] not in origin.kinds:
            raise UnknownKindError(node["kind"])
        origin = origin.kinds[node["kind"]]
    hints, attributes = _hints(origin), _attributes(origin)
    return origin(**{own: from_tree(node[name], hints[own], load_array) for name, own in attributes.items()})


class UnknownKindError(LookupError):
    """A file names a kind whose class has not been imported."""


def _attributes(cls: type) -> dict[str, str]:
    for base in cls.__mro__:
        if base in _ATTRIBUTES:
            return _ATTRIBUTES[base]
    raise TypeError(f"{cls.__name__} is not bound to a stored record")


_hints = cache(get_type_hints)
