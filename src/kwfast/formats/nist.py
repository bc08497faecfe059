"""The files of NIST's 2008 speaker recognition evaluation. A side's id is `segment:channel`, in lower case."""

import polars as pl

from kwfast.errors import InputError
from kwfast.formats.text import PathLike, read_text


def nist_sides(segments: pl.Series, channels: pl.Series | None = None) -> pl.Series:
    """Side ids from `Segment.sph:A`, or from segments and channels apart."""
    sides = segments if channels is None else segments + ":" + channels
    return sides.str.to_lowercase().str.replace(r"^.*/", "").str.replace(r"\.sph(:|$)", "${1}")


def read_models(path: PathLike) -> pl.DataFrame:
    """A .trn file, `model [m|f] segment.sph:A[,segment.sph:B...]`, as the columns `model` and `side`."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.replace(",", " ").split():
            segments = [field for field in fields[1:] if field.lower() not in ("m", "f")]
            if not segments:
                raise InputError("needs a model and then its segments, as in `10001 abcde.sph:A`", path, number)
            rows += [(fields[0], segment) for segment in segments]
    frame = pl.DataFrame(rows, schema={"model": pl.String, "side": pl.String}, orient="row")
    return frame.with_columns(nist_sides(frame["side"]))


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
