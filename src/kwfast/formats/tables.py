"""The one reader and the one writer of tables. Cells are text unless `with_numbers` converts them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import polars as pl

from kwfast.errors import InputError
from kwfast.formats.problems import Problem, Report, refuse, report_rows
from kwfast.formats.text import INVISIBLE, MISSING, ODD_SPACE, PathLike, blocks_of, read_text, require_memory

MAX_COLUMNS = 1000
MAX_CELLS = 100_000_000
MAX_ROW_LENGTH = 2**24
MAX_ROWS = 20_000_000
MAX_LINES_ABOVE_HEADER = 30
GROUPING_BYTES = 250  # that Polars takes for each row, to find those that are alike

_Schema = dict[str, type[pl.String]]

_FEW_CELLS = 2**21
_DELIMITERS = "\t;, "  # in order of preference
_SEPARATORS = [(r"[,'\s]", r"\."), (r"[.'\s]", ",")]  # of thousands, and of decimals
# Thousands are unambiguous only in front of the other mark, as in 1,234.5 or 1.234,5.
_GROUPED = [rf"^([-+]?\d{{1,3}})(?:{gap}(\d{{3}}))?{gap}(\d{{3}})({mark}\d+)$" for gap, mark in _SEPARATORS]
_FORMULA = r"'*(?:=|[-+@].*[(|!])"  # what a spreadsheet would run; it is written behind an apostrophe


@dataclass(frozen=True, eq=False)
class Table:
    """Cells, null where empty, and the line that each row starts on."""

    frame: pl.DataFrame
    lines: pl.Series
    path: PathLike
    report: Report = refuse
    has_header: bool = False

    def filter(self, kept: pl.Series) -> "Table":
        return self if kept.all() else replace(self, frame=self.frame.filter(kept), lines=self.lines.filter(kept))

    def with_columns(self, **columns: pl.Series | pl.Expr) -> "Table":
        return replace(self, frame=self.frame.with_columns(**columns))

    def reject(self, faulty: pl.Series, message: str, *shown: pl.Series) -> "Table":
        """Report the faulty rows and go on without them. The message's `{}` are filled from the `shown` columns."""
        faulty = faulty.fill_null(False)

        def problem_of(row: int) -> Problem:
            return Problem(message.format(*(column[row] for column in shown)), self.path, self.lines[row])

        report_rows(faulty.arg_true().to_numpy(), problem_of, self.report)
        return self.filter(~faulty)

    def reject_unknown(self, name: str, known: pl.Series | list[str], message: str) -> "Table":
        """Reject the rows whose cell in one column is not among the `known`. That cell fills the message's `{}`."""
        cells = self.frame[name]
        return self.reject(~cells.is_in(pl.Series(known, dtype=pl.String).implode()), message, cells)

    def first_lines(self, *names: str) -> pl.Series:
        """For each row, the line of the first row that has the same cells in these columns."""
        require_memory(GROUPING_BYTES * len(self.frame), self.path)
        return self.frame.select(*names, line=self.lines).select(pl.col("line").first().over(names)).to_series()

    def with_numbers(self, name: str) -> "Table":
        """A column as finite numbers, written with decimal points or decimal commas; null where empty or NA."""
        cells = self.frame[name]
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count() and numbers.is_finite().all():
            return self.with_columns(**{name: numbers})
        plain = cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
        for grouped in _GROUPED:
            plain = plain.str.replace(grouped, "${1}${2}${3}${4}")
        may_be_thousands = plain.filter(plain.str.contains(",")).str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$").all()
        if not may_be_thousands and not plain.str.contains(".", literal=True).any():
            plain = plain.str.replace(",", ".", literal=True)
        numbers = plain.cast(pl.Float64, strict=False).fill_nan(None)
        faulty = ~numbers.is_finite().fill_null(False) & ~cells.str.to_lowercase().is_in(MISSING)
        message = "{!r} is not a plain, finite number such as -1234.5, with one decimal mark throughout its column"
        return self.with_columns(**{name: numbers}).reject(faulty, message, cells)


def read_table(
    path: PathLike,
    required: Sequence[str | Collection[str]] = (),
    *,
    header_optional: bool = False,
    verbatim: Collection[str] = (),
    most_rows: int = MAX_ROWS,
    report: Report = refuse,
) -> Table:
    """Read a table whose header holds the `required` names, each perhaps a choice of spellings.

    Names come back in lower case, with underscores for spaces. Without a header the columns are "1", "2" and so on.
    Cells are stripped and, except in the `verbatim` columns (file names), spelt as `plain_name` spells them.
    """
    text = read_text(path)
    choices = [[names] if isinstance(names, str) else list(names) for names in required]
    top = [
        (number, *_split_line(line[:65536].removeprefix("#")))
        for number, line in enumerate(text[: 2**21].split("\n")[: MAX_LINES_ABOVE_HEADER + 1])
        if re.search(r"\w", line)
    ]
    if not top:
        raise InputError("is empty", path)

    def lacking(cells: list[str]) -> list[str]:
        return [names[0] for names in choices if {*map(column_name, cells)}.isdisjoint(names)]

    headers = [line for line in top if not lacking(line[2])]
    if headers:
        number, delimiter, cells = min(headers, key=lambda line: line[1] == " ")  # a title may use the same words
        names, above = [column_name(cell) for cell in cells], number + 1
    elif header_optional:
        comments = re.match(r"(?:(?:# .*)?\n)*", text[: 2**16])
        first = comments[0].count("\n") if comments else 0
        above, delimiter, cells = next((line for line in top if line[0] >= first), top[0])
        names = [str(place + 1) for place in range(len(cells))]
    else:
        missing = min((lacking(line[2]) for line in top), key=len)
        raise InputError(f"has no header row with the column {' and the column '.join(map(repr, missing))}", path)
    if len(names) > MAX_COLUMNS:
        raise InputError(f"has more than the limit of {MAX_COLUMNS} columns", path)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"has two columns named {repeated[0]!r}", path, above)

    _check_size(text, len(names), most_rows, path)
    table = _split_rows(text, delimiter, len(names), path, above, report)
    *columns, beyond = table.frame.get_columns()
    frame = pl.DataFrame({name: column for name, column in zip(names, columns, strict=True) if name})
    if not text.isascii():
        plain = pl.exclude(verbatim).str.replace_all(INVISIBLE, "").str.replace_all(ODD_SPACE, " ")
        frame = frame.with_columns(plain.str.normalize("NFC").str.strip_chars().replace("", None))
    if "'" in text:
        frame = frame.with_columns(pl.all().str.replace(f"^'({_FORMULA})", "${1}"))
    message = f"has more than the {len(names)} cells of line {above if headers else above + 1}"
    return replace(table, frame=frame, has_header=bool(headers)).reject(beyond, message)


def column_name(cell: str) -> str:
    name = re.sub(INVISIBLE, "", cell).strip().casefold()
    return re.sub(r"\s+", "_", name).lstrip("^*")  # Polars reads ^ and * as selectors


def _check_size(text: str, width: int, most_rows: int, path: PathLike) -> None:
    """Every line takes memory for all columns, however short it is."""
    lines = text.count("\n")
    cells = lines * width
    if lines > most_rows:
        raise InputError(f"has more than the limit of {most_rows:,} lines", path)
    if cells > MAX_CELLS:
        raise InputError(f"has more than the limit of {MAX_CELLS:,} cells: {lines:,} lines of {width} columns", path)
    if cells > _FEW_CELLS + 4 * len(text):
        cause = f"most of its {lines:,} lines are blank or far short of its {width} columns"
        raise InputError(f"has more than the limit of 4 cells for each character: {cause}", path)
    if len(text) > MAX_ROW_LENGTH and max(map(len, blocks_of(text))) > MAX_ROW_LENGTH:
        raise InputError(f"has a line longer than the limit of {MAX_ROW_LENGTH:,} characters", path)
    if cells + len(text) > _FEW_CELLS:
        pl.read_csv(b"a\n1")  # starts Polars' threads, whose memory must be counted as taken
        copies = 1 if text.isascii() and "'" not in text else 2
        require_memory(copies * (30 * cells + 2 * len(text)) + 100 * lines + 2**27, path)


def _split_line(line: str) -> tuple[str, list[str]]:
    """The delimiter of one line, and its cells as far as the last that is filled."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        delimiter = sniffer.sniff(line[:500].replace("'", "").strip(" "), _DELIMITERS).delimiter
    except csv.Error:
        return " ", [line]
    cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    while cells and not cells[-1].strip():
        cells.pop()
    return delimiter, cells


def _split_rows(text: str, delimiter: str, width: int, path: PathLike, above: int, report: Report) -> Table:
    """The `width` cells of each row that has any, below `above` lines, and whether it has more."""
    schema = {str(place + 1): pl.String for place in range(width + 1)}
    blocks = None
    if '"' in text:
        try:
            blocks = list(_quoted_blocks(text, delimiter, schema, path, above))
        except InputError:
            # Common Voice and many others never quote between tabs: a quote is then a character like any other.
            if delimiter != "\t" or re.match(r'\s*"', text):
                raise
    frame = pl.concat(blocks or _plain_blocks(text, delimiter, schema, above), rechunk=False)
    return Table(frame.drop("line"), frame["line"], path, report)


def _filled_rows(cells: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    stripped, last = pl.all().str.strip_chars(), cells.columns[-1]
    cells = cells.select(pl.when(stripped != "").then(stripped))
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return cells.with_columns(pl.col(last).is_not_null(), line=lines).filter(filled)


def _plain_blocks(text: str, delimiter: str, schema: _Schema, above: int) -> Iterator[pl.DataFrame]:
    """A space as the delimiter stands for any run of blanks."""
    read = 0
    for block in blocks_of(text):
        if delimiter == " ":
            block = block.replace("\t", " ").replace("\xa0", " ")
            while "  " in block:
                block = block.replace("  ", " ")
            block = block.replace("\n ", "\n").lstrip(" ")
        content = (delimiter.join(schema) + "\n" + block).encode()  # Polars takes the width from the first row
        cells = pl.read_csv(content, separator=delimiter, quote_char=None, schema=schema, truncate_ragged_lines=True)
        lines = pl.int_range(read + 1, read + 1 + len(cells), dtype=pl.UInt32, eager=True)
        skipped, read = max(0, above - read), read + len(cells)
        yield _filled_rows(cells[skipped:], lines[skipped:])


def _quoted_blocks(text: str, delimiter: str, schema: _Schema, path: PathLike, above: int) -> Iterator[pl.DataFrame]:
    """Python's reader is the slower, but it counts lines inside quotes and lets a quote stand within a cell."""
    source = chain.from_iterable(map(io.StringIO, blocks_of(text)))
    reader = csv.reader(islice(source, above, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    width, read = len(schema), 0
    while True:
        rows, lines, earlier = [], [], read
        try:
            for row in islice(reader, _FEW_CELLS // 8 // width):
                if reader.line_num > read + 1 and any(_holds_rows(cell, delimiter, width - 1) for cell in row):
                    raise csv.Error(f"its quote closes on line {above + reader.line_num}, and takes in whole rows")
                if row:
                    rows.append((row + [""] * width)[:width])
                    lines.append(above + read + 1)
                read = reader.line_num
        except csv.Error as error:
            raise InputError(f"a quoted cell is malformed: {error}", path, above + read + 1) from error
        if read == earlier:
            return
        cells = pl.DataFrame(
            dict(zip(schema, zip(*rows, strict=True) if rows else [[]] * width, strict=True)), schema=schema
        )
        yield _filled_rows(cells, pl.Series(lines, dtype=pl.UInt32))


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Whether a cell is what lies between two stray quotes, and not a note of several lines."""
    breaks = len(re.findall("\n+", cell))
    return breaks > 0 and cell.count(delimiter) >= (1 if delimiter == "\t" else breaks * max(1, width - 1))


def write_table(path: PathLike, frame: pl.DataFrame) -> None:
    """Write tab-separated UTF-8 that `read_table` reads back as it was."""
    frame = frame.with_columns(pl.col(pl.String).str.replace(f"^({_FORMULA})", "'${1}").replace("", None))
    frame.write_csv(Path(path), separator="\t")
