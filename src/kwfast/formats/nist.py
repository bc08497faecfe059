"""The files of NIST's 2008 speaker recognition evaluation. A side's id is `segment:channel`, in lower case."""

import polars as pl

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_lines

_MAX_BYTES, _MAX_SEGMENTS = 2**25, 1_000_000  # of a .trn file


def nist_sides(segments: pl.Series, channels: pl.Series | None = None) -> pl.Series:
    """Side ids from `Segment.sph:A`, or from segments and channels apart."""
    sides = segments if channels is None else segments + ":" + channels
    return sides.str.to_lowercase().str.replace(r"^.*/", "").str.replace(r"\.sph(:|$)", "${1}")


def read_models(path: PathLike) -> pl.DataFrame:
    """A .trn file, `model [m|f] segment.sph:A[,segment.sph:B...]`, as the columns `model` and `side`."""
    models, sides = list[str](), list[str]()
    for number, line in read_lines(path, limit=_MAX_BYTES):
        model, *fields = line.replace(",", " ").split() or [""]
        segments = [field for field in fields if field.lower() not in ("m", "f")]
        if not segments:
            raise InputError("needs a model and then its segments, as in `10001 abcde.sph:A`", path, number)
        models += [model] * len(segments)
        sides += segments
        if len(sides) > _MAX_SEGMENTS:
            raise InputError(f"has more than the limit of {_MAX_SEGMENTS:,} segments", path)
    return pl.DataFrame(
        {"model": pl.Series(models, dtype=pl.String), "side": nist_sides(pl.Series(sides, dtype=pl.String))}
    )


def write_submission(
    path: PathLike, frame: pl.DataFrame, *, train_condition: str, test_condition: str, threshold: float
) -> None:
    """Write the nine fields of a submission from the columns `model`, `side`, `llr` and `sex` (m or f).

    A side whose id does not end in `:a` or `:b` is written as channel a. A trial is accepted above `threshold`.
    """
    channel = r"(?i):([ab])$"
    lines = frame.select(
        train=pl.lit(train_condition),
        adaptation=pl.lit("n"),
        test=pl.lit(test_condition),
        sex=pl.col("sex"),
        model=pl.col("model"),
        segment=pl.col("side").str.replace(channel, ""),
        channel=pl.col("side").str.extract(channel).str.to_lowercase().fill_null("a"),
        decision=pl.when(pl.col("llr") > threshold).then(pl.lit("t")).otherwise(pl.lit("f")),
        score=pl.col("llr"),
    )
    faults = {
        "has no sex of m or f": ~pl.col("sex").cast(pl.String).is_in(["m", "f"]),
        "has no finite score": ~pl.col("score").is_finite(),
        "has a field that is empty or holds a space": pl.any_horizontal(~pl.col(pl.String).str.contains(r"^\S+$")),
    }
    for message, faulty in faults.items():
        if not (found := lines.filter(faulty.fill_null(True))).is_empty():
            raise InputError(f"the trial of {found['model'][0]!r} and {found['segment'][0]!r} {message}")
    lines.write_csv(str(path), separator=" ", include_header=False, quote_style="never", float_precision=6)
