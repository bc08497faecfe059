"""Long watch-lists of simulated voiceprints, which are put straight into the file."""

from dataclasses import replace

import numpy as np

from kwfast.api.list_file import ListFile
from kwfast.api.list_rows import speakers_of
from kwfast.scoring.summaries import summaries
from kwfast.scoring.voiceprints import compact_voiceprint
from kwfast.store.blobs import from_blob, to_blob
from kwfast.store.ragged import Ragged, take


def real_rows(callers):
    return [row for rows in ListFile(callers.path).batches("audio") for row in rows.values()]


def add_copies(callers, count):
    """Copies of the listed speakers cost as much to update and to search as other speakers would."""
    rows, file = real_rows(callers), ListFile(callers.path)
    with file.held():
        file.update([], (rows[n % len(rows)]._replace(name=f"copy {n}") for n in range(count)))


def simulated_embeddings(real, count, seed):
    """Unit vectors with the mean and the covariance of the real ones."""
    rng, offsets = np.random.default_rng(seed), real - real.mean(axis=0)
    mixing = np.linalg.cholesky(offsets.T @ offsets / len(real) + 1e-6 * np.eye(real.shape[1])).astype(np.float32)
    vectors = rng.standard_normal((count, real.shape[1]), np.float32) @ mixing.T + real.mean(axis=0)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def with_embeddings(speakers, vectors):
    """Speakers of one side each, with their quality measures as they were."""
    rows = Ragged.singly(vectors)
    models = {name: (replace(own, rows=rows),) for name, (own,) in speakers.models.items()}
    return replace(speakers, vectors=dict.fromkeys(speakers.vectors, rows), models=models)


def add_embeddings(callers, batches):
    """Speaker number n is named str(n). They take all but their embedding from the listed speakers in turn."""
    model, real, file = callers.model, real_rows(callers), ListFile(callers.path)
    speakers = speakers_of(model, real)
    trees = [from_blob(compact_voiceprint(model, take(speakers, [number]))) for number in range(len(real))]

    def rows():
        first = 0
        for vectors in batches:
            numbers = np.arange(first, first := first + len(vectors))
            records = summaries(model, with_embeddings(take(speakers, numbers % len(real)), vectors))
            for number, vector, record in zip(numbers.tolist(), vectors, records, strict=True):
                tree = trees[number % len(real)]
                for name in model.scorers:
                    tree["vectors"][name]["values"] = tree["models"][name][0]["rows"]["values"] = vector[None]
                row = real[number % len(real)]
                yield row._replace(name=str(number), summary=record.tobytes(), voiceprint=to_blob(tree))

    with file.held():
        file.update(list(range(1, len(real) + 1)), rows())
