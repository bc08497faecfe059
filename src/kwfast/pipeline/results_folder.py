"""A job's folder of results: what may be replaced there, and what the folder holds when the job ends."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kwfast.casework.model import KIND, Model, check_replaceable, read_outline
from kwfast.corpus.corpus import Corpus
from kwfast.errors import InputError
from kwfast.pipeline.measurements import Measurements
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.workspace import Workspace
from kwfast.store.files import kind_of
from kwfast.store.index import INDEX, Index, Indexed, StoredSystem, StoredUnits, read_index, write_index
from kwfast.systems.extractors import Means

MODEL = "model.h5"


def check_for_run(folder: Path) -> None:
    """A run replaces the folder's model. One that an earlier run left is its own, even if damaged."""
    if (folder / "store" / INDEX).exists() and (folder / MODEL).is_file() and not kind_of(folder / MODEL):
        (folder / MODEL).unlink()
    check_replaceable(folder / MODEL)


def check_for_scores(folder: Path, model: Model) -> None:
    if kind_of(folder / MODEL) == KIND and read_outline(folder / MODEL).identity != model.identity:
        raise InputError("holds another model and its results; choose another folder", folder)


def check_for_recalibration(folder: Path) -> None:
    if (folder / "store").exists():
        raise InputError("holds a run's results; choose another folder", folder)
    check_replaceable(folder / MODEL)


def settle(
    space: Workspace, corpus: Corpus, model: Model, measurements: Sequence[Measurements], written: list[Path]
) -> None:
    """Index what the folder holds of each side, and delete what earlier jobs left.

    The store presents the first of the measurements, which are the model's. The others' rows are kept.
    """
    main, sides = measurements[0], _sides(space, corpus, measurements)
    units = {}
    for name, extractor in main.extractors.items():
        means = [pool.means for pool in extractor.pools] if isinstance(extractor, Means) else []
        units[name] = StoredUnits(main.tables[name].folder.name, means)
    systems = {name: StoredSystem(list(system.units), system.tau) for name, system in model.recipe.systems.items()}
    tables = sorted({table.folder.name for measured in measurements for table in measured.tables.values()})
    outputs = sorted(path.relative_to(space.folder).as_posix() for path in written)
    with suppress(InputError):  # there was no earlier job, or its index is damaged
        stale = set(read_index(space.store).outputs) - set(outputs)
        for path in [*space.folder.glob("model.*.h5"), *space.folder.glob("scores/*"), *space.folder.glob("fusions/*")]:
            if path.relative_to(space.folder).as_posix() in stale:
                path.unlink()
    write_index(space.store, Index(model.identity, sides, units, systems, tables, outputs))
    space.features.keep_only({key for side in sides.values() for key in side.features})
    space.stages.keep_only(space.stages_used)


def _sides(space: Workspace, corpus: Corpus, measurements: Sequence[Measurements]) -> dict[str, Indexed]:
    keys, models = defaultdict(set), defaultdict(set)
    for measured in measurements:
        for item, key in measured.keys.items():
            keys[item.id].add(key)
    for protocol in (protocol for sets in corpus.conditions.values() for protocol in sets.values()):
        for name, id in protocol.enrolment_pairs().iter_rows():
            models[id].add(name)
    listeners, sides = {measured.listener for measured in measurements if measured.listener.rate}, {}
    for id, entry in corpus.entries.items():
        if id in space.skipped:
            sides[id] = Indexed(entry.speaker, "", [], [], sorted(models[id]))
        elif key := measurements[0].keys.get(Item(id, entry), ""):
            features = sorted(listener.cache_key(entry.side) for listener in listeners)
            sides[id] = Indexed(entry.speaker, key, sorted(keys[id] - {key}), features, sorted(models[id]))
    return sides
