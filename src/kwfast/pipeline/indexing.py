"""The end of a job: say what its folder holds of each side, and delete all else."""

from collections import defaultdict
from collections.abc import Sequence

from kwfast.casework.model import Model
from kwfast.corpus.corpus import Corpus
from kwfast.pipeline.measurements import Measurements
from kwfast.pipeline.sampling import Item
from kwfast.pipeline.workspace import Workspace
from kwfast.store.index import Index, Indexed, StoredSystem, StoredUnits, write_index
from kwfast.systems.extractors import Means


def index_store(space: Workspace, corpus: Corpus, model: Model, measurements: Sequence[Measurements]) -> None:
    """The store presents the first of the measurements, which are the model's. The others' rows are kept."""
    main = measurements[0]
    variants, models = defaultdict(set), defaultdict(set)
    for measured in measurements:
        for item, key in measured.keys.items():
            variants[item.id].add(key)
    for sets in corpus.conditions.values():
        for protocol in sets.values():
            for name, id in protocol.enrolment_pairs().iter_rows():
                models[id].add(name)
    sides, skipped = {}, {}
    for id, entry in corpus.entries.items():
        if id in space.skipped:
            skipped[id] = Indexed(entry.speaker, entry.set, "", "", [], [], sorted(models[id]))
        elif key := main.keys.get(Item(id, entry), ""):
            listeners = {measured.listener for measured in measurements if measured.listener.rate}
            features = sorted(listener.cache_key(entry.side) for listener in listeners)
            sides[id] = Indexed(
                entry.speaker,
                entry.set,
                entry.side.recording_digest(),
                key,
                sorted(variants[id] - {key}),
                features,
                sorted(models[id]),
            )
    units = {
        name: StoredUnits(
            main.tables[name].folder.name, [pool.means for pool in units.pools] if isinstance(units, Means) else []
        )
        for name, units in main.extractors.items()
    }
    systems = {name: StoredSystem(list(system.units), system.tau) for name, system in model.recipe.systems.items()}
    tables = sorted({table.folder.name for measured in measurements for table in measured.tables.values()})
    write_index(space.store, Index(model.identity, sides | skipped, units, systems, tables))
    space.features.keep_only({key for side in sides.values() for key in side.features})
    space.stages.keep_only(space.stages_used)
