"""Filling in the templates of pages and plots. Whatever a user wrote stays text in them."""

import base64
import hashlib
import math
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from kwfast.evaluation import plots


def rendered(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def page_script(name: str) -> dict[str, str]:
    """A script, and the hash by which a page allows it and no other."""
    script = files(__package__).joinpath(name).read_text("utf-8")
    return {"script": script, "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}


def svg(plot: plots.Plot, legend: Sequence[str] = ()) -> str:
    """A plot as a file of its own. XML cannot hold control characters."""
    image = _templates().from_string('{% from "plot.html" import draw %}{{ draw(plot, legend) }}')
    return image.render(plot=plot, legend=["".join(filter(str.isprintable, name)) for name in legend])


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"palette": plots, "ln10": math.log(10)}
    return environment
