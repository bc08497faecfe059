"""Ending a job: indexing what its folder holds of each side, and deleting the work of earlier jobs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from kwfast.api.model import Model
from kwfast.pipeline.folder import WorkFolder
from kwfast.pipeline.job import Job
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.statistics_store import StatisticsStore
from kwfast.store.index import Index, IndexedSide, IndexedSystem, IndexedUnits, prune, write_index


def index_folder(job: Job, model: Model, stores: Sequence[StatisticsStore], written: list[Path]) -> None:
    """The index presents the first of the stores, which is the model's. The others' rows are kept."""
    index = Index(
        model.identity,
        _sides(job, stores),
        {name: IndexedUnits(stores[0].tables[name].folder.name, each.means) for name, each in model.extractors.items()},
        {name: IndexedSystem(list(system.units), system.tau) for name, system in model.recipe.systems.items()},
        sorted({table.folder.name for store in stores for table in store.tables.values()}),
        sorted(path.relative_to(job.folder.path).as_posix() for path in written),
    )
    write_index(job.folder.store, index)
    prune(job.folder.store, index)
    job.folder.features.keep_only({key for side in index.sides.values() for key in side.features})
    job.folder.stages.keep_only(job.stages_used)


def index_scores(job: Job, folder: WorkFolder, model: Model, written: list[Path]) -> None:
    """Of a folder that has scores and no statistics, so that `forget` knows whose they are."""
    models = _models(job)
    sides = {id: IndexedSide(entry.speaker, "", [], [], [id, *models[id]]) for id, entry in job.corpus.entries.items()}
    outputs = sorted(path.relative_to(folder.path).as_posix() for path in written)
    write_index(folder.store, Index(model.identity, sides, {}, {}, [], outputs))


def _models(job: Job) -> dict[str, set[str]]:
    """The enrolments that each side is in."""
    models = defaultdict(set)
    for protocol in (protocol for sets in job.corpus.conditions.values() for protocol in sets.values()):
        for name, id in protocol.enrolment_pairs().iter_rows():
            models[id].add(name)
    return models


def _sides(job: Job, stores: Sequence[StatisticsStore]) -> dict[str, IndexedSide]:
    keys, models = defaultdict(set), _models(job)
    for store in stores:
        for item, key in store.keys.items():
            keys[item.id].add(key)
    cached, sides = {store.front_ends for store in stores if store.front_ends.rate}, {}
    for id, entry in job.corpus.entries.items():
        if id in job.skipped:
            sides[id] = IndexedSide(entry.speaker, "", [], [], sorted(models[id]))
        elif key := stores[0].keys.get(Item(id, entry), ""):
            features = sorted({key for front_ends in cached for key in front_ends.cache_keys(entry.side)})
            sides[id] = IndexedSide(entry.speaker, key, sorted(keys[id] - {key}), features, sorted(models[id]))
    return sides
