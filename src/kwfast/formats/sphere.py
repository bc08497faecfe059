"""What libsndfile leaves undone for NIST SPHERE: the length that the header promises, and its coding."""

import re
from typing import NamedTuple

from kwfast.formats.containers import Extent


class SphereHeader(NamedTuple):
    frames: int  # 0 where the header does not say
    coding: str


def read_sphere_header(extent: Extent) -> SphereHeader | None:
    """None if the file is not SPHERE."""
    if extent.read(0, 7) != b"NIST_1A":
        return None
    head = extent.read(0, 4096).partition(b"end_head")[0].decode("latin-1")
    fields = dict(re.findall(r"^(\w+) -\w+ (\S+)", head, re.MULTILINE))
    count = re.match(r"[0-9]{1,18}", fields.get("sample_count", ""))
    return SphereHeader(int(count[0]) if count else 0, fields.get("sample_coding", "pcm"))
