"""Reading, checking and writing recipes."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
from numpy.typing import ArrayLike

from kwfast.corpus.side import Side
from kwfast.corpus.words import normalise_word
from kwfast.errors import InputError, suggestion
from kwfast.extractors.base import Extractor, Units
from kwfast.formats.text import PathLike, read_text
from kwfast.recipes.settings import Fusion, Recipe, System

RecipeLike = Recipe | Mapping[str, Any] | PathLike
Parts = Mapping[str, Callable[[Side], ArrayLike | None] | PathLike]  # by the name of the units that take them

SHIPPED = ("default", "neural", "boakye2004", "icsi2008")
_MOST_BYTES = 2**20
_TAKEN_COLUMNS = re.compile("model|side|llr|llr_out_of_fold|is_target|gender|channel|model_speaker|test_speaker")


def load_recipe(recipe: RecipeLike = "default") -> Recipe:
    """A shipped recipe by name, a TOML file, or the same as a dict. `extends` names a shipped recipe to change."""
    if isinstance(recipe, Recipe):
        return _checked(msgspec.to_builtins(recipe))
    if isinstance(recipe, Mapping):
        return _checked(recipe)
    path = Path(recipe)
    if recipe in SHIPPED or not (path.exists() or path.suffix):
        return _checked(_shipped(str(recipe)))
    text = read_text(path, limit=_MOST_BYTES)
    try:
        loaded = _checked({"name": path.stem} | tomllib.loads(text))
    except (tomllib.TOMLDecodeError, InputError, RecursionError) as error:
        raise InputError(str(error), path) from None
    units = {
        name: msgspec.structs.replace(units, file=str(path.absolute().parent / units.file)) if units.file else units
        for name, units in loaded.units.items()
    }
    return msgspec.structs.replace(loaded, units=units)


def recipe_parts(recipe: Recipe, given: Parts | None) -> Parts:
    """The function or file for each of the units that take one, where it is given or the recipe names it."""
    files = {name: units.file for name, units in recipe.units.items() if units.extractor.takes_part}
    if unknown := [name for name in given or {} if name not in files]:
        raise InputError(f"the recipe has no external units called {unknown[0]!r}{suggestion(unknown[0], files)}")
    return {name: part for name, part in {**files, **(given or {})}.items() if part is not None}


def for_condition(recipe: Recipe, condition: str = "") -> Recipe:
    """The recipe with a named condition's overrides, and with none left."""
    plain = msgspec.to_builtins(msgspec.structs.replace(recipe, conditions={}))
    return _checked(_merged(plain, recipe.conditions.get(condition, {})))


def shipped_text(name: str) -> str:
    if name not in SHIPPED:
        raise InputError(f"no recipe is called {name!r}{suggestion(name, SHIPPED)}")
    return files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8")


def _shipped(name: str) -> dict[str, Any]:
    table = tomllib.loads(shipped_text(name))
    return _merged(_shipped(table.pop("extends")), table) if "extends" in table else table


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged, values replaced, and a table that is set to false removed."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping):
            merged[key] = _merged(merged[key], value)
        elif isinstance(merged.get(key), Mapping) and value is False:
            del merged[key]
        else:
            merged[key] = value
    return merged


def _checked(table: Mapping[str, Any]) -> Recipe:
    table = dict(table)
    if (base := table.pop("extends", None)) is not None:
        _check_name("extends", base, SHIPPED)
        table = _merged(_shipped(base), table)
    recipe: Recipe = _convert(table, Recipe, "")
    for kind in ("frontends", "units", "systems", "fusions"):
        for name in getattr(recipe, kind):
            if not re.fullmatch(r"\w[\w+-]*", name):
                raise InputError(f"{kind}: a name has letters, digits, _, + and - only, unlike {name!r}")
    for name in recipe.units:
        _check_name(f"units.{name}.kind", kind := recipe.units[name].kind.strip().lower(), Extractor.kinds)
        recipe.units[name] = msgspec.structs.replace(recipe.units[name], kind=kind)
    if recipe.augmentation.leave_out:
        from kwfast.augmentation.families import FAMILIES  # SciPy is slow to import

        _check_names("augmentation.leave_out", recipe.augmentation.leave_out, FAMILIES)
    if not recipe.systems:
        raise InputError('the recipe has no systems; add some, or start from a shipped one with extends = "default"')
    for name, system in recipe.systems.items():
        _check_system(name, system, recipe)
    fusions = {"llr": Fusion()} | recipe.fusions
    for name, fusion in fusions.items():
        _check_names(f"fusions.{name}.systems", fusion.systems, recipe.systems)
    used = {name for system in recipe.systems.values() for name in system.units}
    units = {name: _checked_units(name, units, recipe) for name, units in recipe.units.items() if name in used}
    for name, frontend in recipe.frontends.items():
        if frontend.cepstra > frontend.filters:
            raise InputError(f"frontends.{name}.cepstra: {frontend.filters} filters give {frontend.filters} at most")
    recipe = msgspec.structs.replace(recipe, units=units, fusions=fusions)
    for condition, changes in recipe.conditions.items():
        try:
            if "conditions" in changes:
                raise InputError("a condition cannot have conditions of its own")
            for_condition(recipe, condition)
        except InputError as error:
            raise InputError(f"conditions.{condition}: {error}") from None
    return recipe


def _convert(value: Any, kind: Any, place: str) -> Any:
    """As `msgspec.convert`, but a message names the whole key and the nearest valid name."""
    if isinstance(value, Mapping) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
        for key in value:
            if key not in fields:
                raise InputError(f"unknown key {f'{place}{key}'!r}{suggestion(str(key), [*fields, 'extends'])}")
        value = {key: _convert(item, fields[key], f"{place}{key}.") for key, item in value.items()}
    elif isinstance(value, Mapping) and get_origin(kind) is dict:
        return {key: _convert(item, get_args(kind)[1], f"{place}{key}.") for key, item in value.items()}
    elif isinstance(value, str | int) and (choices := _choices(kind)):
        _check_name(place[:-1], value := str(value).strip().lower(), choices)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        given = "" if isinstance(value, Mapping) else f" cannot be {value!r}"
        raise InputError(f"{place[:-1]}{given}: {error}") from None


def _choices(kind: Any) -> list[str]:
    return [name for part in (kind, *get_args(kind)) if get_origin(part) is Literal for name in get_args(part)]


def _check_name(place: str, name: Any, valid: Iterable[str]) -> None:
    if name not in list(valid):
        raise InputError(f"{place}: unknown value {name!r}{suggestion(str(name), valid)}")


def _check_names(place: str, names: Iterable[str], valid: Iterable[str]) -> None:
    seen = set()
    for name in names:
        _check_name(place, name, valid)
        if name in seen:
            raise InputError(f"{place}: {name!r} is there twice")
        seen.add(name)


def _checked_units(name: str, units: Units, recipe: Recipe) -> Units:
    _check_names(f"units.{name}.frontends", units.frontends, recipe.frontends)
    if not units.frontends and units.extractor.needs_frontends:
        raise InputError(f"units.{name}.frontends: name at least one{suggestion('', recipe.frontends)}")
    if units.extractor.needs_keywords and not (units.keywords or units.keyword_count):
        raise InputError(f"units.{name}: give keywords, or a keyword_count of frequent words")
    keywords = (" ".join(map(normalise_word, keyword.replace("_", " ").split())) for keyword in units.keywords)
    return msgspec.structs.replace(units, keywords=tuple(dict.fromkeys(keywords)))


def _check_system(name: str, system: System, recipe: Recipe) -> None:
    if _TAKEN_COLUMNS.fullmatch(name.casefold()):
        raise InputError(f"systems.{name}: score tables use that name for something else")
    _check_names(f"systems.{name}.units", system.units, recipe.units)
    units = [recipe.units[name] for name in system.units]
    views = [*system.units, *(frontend for each in units for frontend in each.frontends)]
    _check_names(f"systems.{name}.weights", system.weights, views)
    lone = units[0].extractor if len(units) == 1 and len(units[0].frontends) == 1 else None
    if system.scorer == "likelihood" and (not (lone and lone.adapts_means) or system.nap != "none"):
        raise InputError(f"systems.{name}: a likelihood scorer takes one set of HMMs with one front end, and no NAP")
    if system.combiner and (not (lone and lone.splits_by_keyword) or system.scorer == "likelihood"):
        raise InputError(f"systems.{name}.combiner: needs one set of keyword units with one front end, and an SVM")
    if system.scorer == "wccn" and system.nap not in ("all", "tel"):
        raise InputError(f'systems.{name}.nap: WCCN is fitted on the sides that this names, "all" or "tel"')
    if system.scorer in ("wccn", "raw_cosine") and (system.combiner or system.scaling == "rank"):
        raise InputError(f"systems.{name}: this scorer takes no combiner and no rank normalisation")
    if system.leave_out_own_voice and system.combiner:
        raise InputError(f"systems.{name}.leave_out_own_voice: one keyword is too little to tell a voice by")
    if system.kernel != "linear" and system.scorer != "svm":
        raise InputError(f'systems.{name}.kernel: only scorer = "svm" has a kernel')
