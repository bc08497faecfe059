"""Speaker verification that compares how the same words were said."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each name is imported on first use, so that `import kwfast` and `kwfast --help` stay quick.
_HOMES = {
    "Corpus": "corpus.corpus",
    "Entry": "corpus.corpus",
    "HMM": "acoustic.hmm",
    "ImpostorSVM": "backend.svm",
    "InputError": "errors",
    "KwfastError": "errors",
    "Model": "api.model",
    "NAP": "backend.transformers",
    "Protocol": "corpus.corpus",
    "RankNormalizer": "backend.transformers",
    "Result": "api.result",
    "Side": "corpus.side",
    "Speaker": "api.model",
    "Store": "api.store",
    "WatchList": "api.watchlist",
    "calibrate": "pipeline.recalibration",
    "forget": "pipeline.forgetting",
    "load": "api.model",
    "run": "pipeline.run",
    "score": "pipeline.run",
    "train": "pipeline.training",
    "tune": "pipeline.tuning",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from kwfast.acoustic.hmm import HMM as HMM
    from kwfast.api.model import Model as Model
    from kwfast.api.model import Speaker as Speaker
    from kwfast.api.model import load as load
    from kwfast.api.result import Result as Result
    from kwfast.api.store import Store as Store
    from kwfast.api.watchlist import WatchList as WatchList
    from kwfast.backend.svm import ImpostorSVM as ImpostorSVM
    from kwfast.backend.transformers import NAP as NAP
    from kwfast.backend.transformers import RankNormalizer as RankNormalizer
    from kwfast.corpus.corpus import Corpus as Corpus
    from kwfast.corpus.corpus import Entry as Entry
    from kwfast.corpus.corpus import Protocol as Protocol
    from kwfast.corpus.side import Side as Side
    from kwfast.errors import InputError as InputError
    from kwfast.errors import KwfastError as KwfastError
    from kwfast.pipeline.forgetting import forget as forget
    from kwfast.pipeline.recalibration import calibrate as calibrate
    from kwfast.pipeline.run import run as run
    from kwfast.pipeline.run import score as score
    from kwfast.pipeline.training import train as train
    from kwfast.pipeline.tuning import tune as tune
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'kwfast' has no attribute {name!r}")
        return getattr(import_module(f"kwfast.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
