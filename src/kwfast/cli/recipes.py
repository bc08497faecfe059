"""The `recipe` command."""

from typing import Annotated

import typer

from kwfast.cli.printing import echo


def recipe(
    name: Annotated[str | None, typer.Argument(help="A built-in recipe.", show_default="list them")] = None,
) -> None:
    """Print a built-in recipe as TOML, to read or to start your own from."""
    from kwfast.recipes.files import SHIPPED, shipped_text

    echo("\n".join(SHIPPED) if name is None else shipped_text(name).rstrip())
