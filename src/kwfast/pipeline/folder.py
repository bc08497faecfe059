"""The layout of a job's folder, and its lock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kwfast.formats.atomic import remove_unfinished
from kwfast.store.cache import Cache
from kwfast.store.index import INDEX, Index, read_index
from kwfast.store.ownership import Ledger, kind_of, locked
from kwfast.store.records import IDENTITY_PATTERN, read_outline
from kwfast.store.schema import INDEX_FILE, MODEL_FILE

MODEL, METRICS, REPORT, SKIPPED = "model.h5", "metrics.json", "report.html", "skipped.tsv"
RECIPE = "recipe-used.toml"  # users keep their own as recipe.toml


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def features(self) -> Cache:
        return Cache(self.path / "cache" / "features")

    @property
    def stages(self) -> Cache:
        return Cache(self.path / "cache" / "stages")

    def index(self) -> Index | None:
        return read_index(self.store) if kind_of(self.store / INDEX) == INDEX_FILE else None

    def model_identity(self) -> str | None:
        return (
            read_outline(model, MODEL_FILE)["identity"] if kind_of(model := self.path / MODEL) == MODEL_FILE else None
        )

    def score_files(self) -> list[Path]:
        """The files that may name sides, whoever wrote them."""
        paths = [*self.path.glob("scores/*"), *self.path.glob("fusions/*"), self.path / SKIPPED]
        return sorted(path for path in paths if path.is_file())

    def ledger(self) -> Ledger:
        """Of the results. Where it is missing, as in format version 1, the index and the model tell which they are."""
        ledger = Ledger(self.path, "results")
        if ledger.is_empty and (model := index.model if (index := self.index()) else self.model_identity()):
            listed = [name for name in index.outputs if name.endswith((".tsv", ".txt"))] if index else []
            signs = {METRICS: model, REPORT: model, SKIPPED: "side\treason\n"}
            for name, sign in (signs | {name: "model\tside\t" * name.endswith(".tsv") for name in listed}).items():
                if (path := self.path / name).is_file() and sign.encode() in path.read_bytes():
                    ledger.note(path)
        return ledger

    @contextmanager
    def held(self, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Hold the folder's lock, and clear away what a killed job left. A watch-list here has a lock of its own."""
        with locked(self.path / ".lock", waiting):
            for name in (MODEL, METRICS, RECIPE, REPORT, SKIPPED):
                remove_unfinished(self.path, name)
            for pattern in (
                "store",
                f"store/{IDENTITY_PATTERN}",
                "cache/features",
                "cache/stages",
                "scores",
                "fusions",
                "plots",
            ):
                for folder in self.path.glob(pattern):
                    remove_unfinished(folder)
            yield
