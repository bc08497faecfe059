"""Everything that is measured in speech. A module here that subclasses `base.Extractor` adds a kind of units."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
