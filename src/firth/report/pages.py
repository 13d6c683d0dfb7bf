"""Rendering a template. Every value is escaped."""

import math
import os
import re
from typing import Any

import jinja2

from firth.core.output import replacing
from firth.job.blocks import number
from firth.job.outputs import PAGE


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    page = render(template, **values)
    with replacing(path, PAGE) as draft:
        draft.write_text(page, encoding="utf-8")


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("firth.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    environment.filters |= {"log10": math.log10, "number": number}
    environment.filters["count"] = "{:,}".format
    environment.filters["label"] = lambda x: ", ".join(map(str, x)) if isinstance(x, list) else x
    page = environment.get_template(template).render(values)
    # XML forbids control characters, even escaped, and no encoding has lone surrogates.
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", page)
