"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

Corpus = Annotated[Path, typer.Argument(help="A corpus folder.")]
Model = Annotated[Path, typer.Argument(help="A model.h5, or `pretrained`.")]
Recipe = Annotated[str, typer.Option(help="default, neural, boakye2004, icsi2008 or a TOML file.")]
Threads = Annotated[int | None, typer.Option(min=1, help="How many threads to use.", show_default="every core")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out sides that cannot be read, and list them.")]
Scheduler = Annotated[
    str | None,
    typer.Option(help="The address of a Dask scheduler, whose workers see the same files.", metavar="ADDRESS"),
]
Work = Annotated[
    Path | None,
    typer.Option(help="A folder that keeps finished work, such as a run's.", show_default="a temporary one"),
]
Vectors = Annotated[
    list[str] | None,
    typer.Option(help="The .npz file behind a recipe's external units. Repeatable.", metavar="UNITS=FILE"),
]


def _use_encoder(name: str | None) -> None:
    """The option is the variable under another name, so it also reaches the model that a watch-list keeps."""
    if name:
        os.environ["KWFAST_ENCODER"] = name


Encoder = Annotated[
    str | None,
    typer.Option(
        callback=_use_encoder,
        help="The speaker encoder, where one is used: an ONNX file, or OWNER/REPOSITORY/FILE.onnx on the hub.",
        metavar="FILE|NAME",
        show_default="KWFAST_ENCODER, or else a download",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    """Repeated NAME=VALUE options as a dict."""
    if not all("=" in pair for pair in given or ()):
        raise typer.BadParameter("write it as NAME=VALUE", param_hint=option)
    return dict(pair.split("=", 1) for pair in given or ())
