"""What the tests and benchmarks of watch-lists share."""

import sqlite3
from contextlib import closing


def traces_of(callers, name):
    """The name, and pieces from all along each of the speaker's fields in the file."""
    with closing(sqlite3.connect(callers.path)) as file:
        query = "SELECT checksums, summary, voiceprint, sources, audio FROM speakers"
        (own,), others = (file.execute(f"{query} WHERE name {test} ?", [name]).fetchall() for test in ("=", "!="))
    shared = b"".join(field for row in others for field in row)
    pieces = [field[first : first + 24] for field in own for first in range(0, len(field) - 24, len(field) // 9 + 1)]
    return [name.encode(), *(piece for piece in pieces if piece not in shared and len(set(piece)) > 12)]
