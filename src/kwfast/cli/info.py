"""The `info` command."""

import json
import platform
from pathlib import Path
from typing import Annotated

import typer

import kwfast
from kwfast.cli.options import Json
from kwfast.cli.printing import echo


def info(
    path: Annotated[Path | None, typer.Argument(help="A model, `pretrained`, a list, a store or a run.")] = None,
    as_json: Json = False,
) -> None:
    """Describe one of kwfast's files or, without one, this installation."""
    facts = _installation() if path is None else _describe(path)
    if as_json:
        echo(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        echo(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


def _installation() -> dict[str, object]:
    from kwfast._ext import runtime
    from kwfast.acoustic.threads import instruction_set, thread_count

    return {
        "kwfast": kwfast.__version__,
        "Python": platform.python_version(),
        "Instruction set": instruction_set(),
        "OpenMP": "yes" if runtime.has_openmp() else "no: each kernel call runs on one thread",
        "Threads": thread_count(),
    }


def _describe(path: Path) -> dict[str, object]:
    from kwfast.store.ownership import kind_of
    from kwfast.store.schema import LIST_FILE

    if (path / "model.h5").is_file():
        return _describe(path / "model.h5")
    if (path / "sides.tsv").is_file():
        raise kwfast.InputError("is a corpus, which `kwfast check` describes", path)
    if path.is_dir():
        store = kwfast.Store(path / "store" if (path / "store").is_dir() else path)
        return {"Store of model": store.model_identity, "Sides": len(store.sides), "Systems": store.systems}
    if kind_of(path) == LIST_FILE:
        listed = kwfast.WatchList(path)
        return {"Speakers": len(listed), "Names": listed.names, **listed.model.description}
    model = kwfast.load(path)
    return {**model.description, **{f"Keywords used by {name!r}": words for name, words in model.keywords.items()}}
