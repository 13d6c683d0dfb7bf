"""Options are declared once, and the reference page follows from the declarations.

To rewrite that page: python tests/test_options.py
"""

from pathlib import Path

import numpy as np
import pytest

import firth
from firth import catalog
from firth.core.options import options_of

PAGE = Path(__file__).parent.parent / "docs" / "options.md"
OPENING = """# Options

Each option is a keyword of the model's class and a flag of `firth train`: `min_count=2` is
`--min-count 2`, and `lowercase=False` is `--no-lowercase`. `firth inspect` shows the values that a
model was trained with, including those chosen from the data.

This page is written from the declarations by `python tests/test_options.py`.
"""
SECTIONS = {
    "Vectors": (catalog.WORDS, catalog.DOCUMENTS),
    "The bag encoder": (catalog.ENCODER,),
    "Static encoders": (catalog.STATIC,),
    "Encoders that read context": (catalog.CONTEXT, catalog.TRANSLATION),
    "Classifiers": (catalog.CLASSIFIER, catalog.STUDENT, catalog.TOPICS, catalog.ZERO_SHOT),
    "The regressor": (catalog.REGRESSION,),
    "Search": (catalog.INDEX,),
    "Authorship": (catalog.ATTRIBUTION, catalog.VERIFICATION),
    "Language models": (catalog.LANGUAGE,),
    "Question answering": (catalog.ANSWERING,),
    "Tagging": (catalog.TAGGING,),
}


def reference():
    """A table for each job, with a row for each distinct declaration."""
    page = OPENING
    for title, jobs in SECTIONS.items():
        entries, users = {name: e for name, e in catalog.MODELS.items() if e.job in jobs}, {}
        for name, entry in entries.items():
            for option in options_of(entry.load()).values():
                users.setdefault(option, []).append(f"`{name}`")
        classes = ", ".join(f"`{name}` is `firth.{e.class_name}`" for name, e in entries.items())
        page += f"\n## {title}\n\n{classes}.\n\n| Option | Models | Default | Takes | Meaning |\n"
        page += "| --- " * 5 + "|\n"
        for option, names in sorted(users.items(), key=lambda item: item[0].name):
            models = "all" if len(names) == len(entries) else ", ".join(names)
            default = "" if option.default is None else option.default
            cells = (
                f"`{option.name}`",
                models,
                default,
                option.allowed,
                option.help.replace("|", "\\|"),
            )
            page += "| " + " | ".join(map(str, cells)) + " |\n"
    return page


def test_the_reference_page_is_current():
    assert PAGE.read_text() == reference()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 2.5}, "a whole number, at least 1, at most 10,000; got 2.5"),
        ({"dim": True}, "whole number"),
        ({"dim": None}, "got None"),
        ({"rate": 0}, "above 0"),
        ({"rate": float("nan")}, "got nan"),
        ({"loss": "hinge"}, "one of 'negative'"),
        ({"phrases": "yes"}, "True or False"),
    ],
)
def test_a_bad_value_is_refused_with_what_is_allowed(options, message):
    for make in (firth.SkipGram, firth.SkipGram().set_params):
        with pytest.raises(firth.FirthError, match=message):
            make(**options)


def test_options_are_keyword_only_and_become_plain_values():
    with pytest.raises(TypeError):
        firth.SkipGram(100)
    with pytest.raises(firth.FirthError, match=r"no option 'size'.*'dim'"):
        firth.SkipGram().set_params(size=5)
    assert repr(firth.SkipGram(dim=np.int64(8), rate=1)) == "SkipGram(dim=8, rate=1.0)"


if __name__ == "__main__":
    PAGE.write_text(reference())
