"""Speaker verification that compares how the same words were said."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, so that `import kwfast` and `kwfast --help` stay quick.
_HOMES = {
    "Corpus": "corpus.corpus",
    "HMM": "acoustic.hmm",
    "ImpostorSVM": "backend.svm",
    "InputError": "errors",
    "KwfastError": "errors",
    "NAP": "backend.transformers",
    "RankNormalizer": "backend.transformers",
    "Side": "corpus.side",
}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'kwfast' has no attribute {name!r}")
        return getattr(import_module(f"kwfast.{_HOMES[name]}"), name)
