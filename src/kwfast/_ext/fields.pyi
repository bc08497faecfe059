from collections.abc import Sequence

import numpy as np

class FieldError(ValueError): ...

def read_fields(
    text: bytes, spellings: Sequence[Sequence[str]], max_rows: int
) -> tuple[np.ndarray, list[bytes], np.ndarray]: ...
def read_columns(
    text: bytes, kinds: bytes, point: bytes, max_rows: int
) -> tuple[np.ndarray, list[list[str]], np.ndarray, np.ndarray]: ...
