"""Options are declared once, and the reference page follows from the declarations.

To rewrite that page: python tests/test_options.py
"""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import firth
from firth import catalog
from firth.core.options import options_of

PAGE = Path(__file__).parent.parent / "docs" / "options.md"
OPENING = """# Options

Each option is a keyword of the model's class and a flag of `firth train`: `min_count=2` is
`--min-count 2`, and `lowercase=False` is `--no-lowercase`. Its default and any limits are in
brackets. `firth inspect` shows the values that a model was trained with.

This page is written from the declarations by `python tests/test_options.py`.
"""
SECTIONS = {
    "Vectors": (catalog.WORDS, catalog.DOCUMENTS),
    "The bag encoder": (catalog.ENCODER,),
    "Static encoders": (catalog.STATIC,),
    "Fine-tuned encoders": (catalog.TUNED,),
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
    """A list for each job, with an item for each option. Those of most models stand once."""
    declared = {name: options_of(entry.load()).values() for name, entry in catalog.MODELS.items()}
    uses = Counter(option for options in declared.values() for option in options)
    common = [option for option, count in uses.items() if count > len(declared) / 2]
    page = OPENING + "\n## Most models\n\n" + "".join(item({x: []}, 0) for x in common)
    for title, jobs in SECTIONS.items():
        entries, users = {name: e for name, e in catalog.MODELS.items() if e.job in jobs}, {}
        for name in entries:
            for option in (option for option in declared[name] if option not in common):
                alike = users.setdefault((option.name, option.help, allowed(option)), {})
                alike.setdefault(option, []).append(name)
        classes = ", ".join(f"`{name}` is `firth.{e.class_name}`" for name, e in entries.items())
        page += f"\n## {title}\n\n{classes}.\n\n"
        page += "".join(item(alike, len(entries)) for _, alike in sorted(users.items()))
    return page


def item(alike, everyone):
    """Describe declarations that differ at most in their defaults."""
    first, models = next(iter(alike)), [name for names in alike.values() for name in names]
    defaults = [
        f"{option.default}" + (f" for {', '.join(names)}" if len(alike) > 1 else "")
        for option, names in alike.items()
        if option.default is not None
    ]
    notes = "; ".join(filter(None, [*defaults, allowed(first)]))
    owners = "" if len(models) == everyone or len(defaults) == len(alike) > 1 else ", ".join(models)
    title = f"`{first.name}`" + f" of {owners}" * bool(owners) + f" ({notes})" * bool(notes)
    return f"- {title}: {first.help}\n"


def allowed(option):
    if option.choices:
        return ", ".join(f"`{choice}`" for choice in option.choices)
    low = f">{option.above:,}" if option.above is not None else option.least
    return f"{low}–{option.most:,}" if option.most is not None else ""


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
