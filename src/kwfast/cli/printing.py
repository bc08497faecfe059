"""Tables on standard output."""

from collections.abc import Sequence

import typer


def printable(text: str) -> str:
    """No control character of a user's reaches the terminal."""
    return "".join(filter(str.isprintable, text))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Names to the left and figures to the right. The first row is the longest."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(len(row[place]) for row in rows if place < len(row)) for place in range(len(rows[0]))]
    for name, *cells in rows:
        typer.echo("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
