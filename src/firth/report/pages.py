"""Rendering a template. Every value is escaped."""

import math
import os
import re
from typing import Any

import jinja2
from markupsafe import Markup

from firth.core.output import replacing
from firth.job.blocks import number, signed
from firth.job.doubts import DOUBTS
from firth.job.outputs import PAGE, check_page_name


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    if template.endswith(".html"):
        check_page_name(path)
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
    environment.filters |= {
        "log10": math.log10,
        "number": number,
        "signed": signed,
        "name": _breakable,
    }
    environment.globals["doubts"] = DOUBTS
    environment.filters["count"] = "{:,}".format
    environment.filters["label"] = lambda x: ", ".join(map(str, x)) if isinstance(x, list) else x
    page = environment.get_template(template).render(values)
    # XML forbids control characters, even escaped, and no encoding has lone surrogates.
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", page)


def _breakable(name: object) -> Markup:
    """Let a long name, such as `card_payment_fee`, wrap between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/.|])(?=\w)", str(name)))
