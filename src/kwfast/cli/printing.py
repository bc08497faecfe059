"""Text and tables for the terminal."""

from collections.abc import Sequence

import typer

from kwfast.errors import printable


def echo(text: str = "", *, err: bool = False) -> None:
    typer.echo(printable(text), err=err)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Names to the left and figures to the right. The first row is the longest."""
    rows = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(len(row[place]) for row in rows if place < len(row)) for place in range(len(rows[0]))]
    for name, *cells in rows:
        typer.echo("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
