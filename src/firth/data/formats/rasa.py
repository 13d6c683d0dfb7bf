"""Intents in YAML, as Rasa has them. Synonyms, lookup tables and stories hold no examples."""

import re
from collections.abc import Iterator

from firth.core.errors import FirthError
from firth.data.formats import records
from firth.data.formats.source import Source
from firth.data.table import Cell, Table

_NLU = re.compile(r"^nlu:\s*(#.*\s*)*-", re.MULTILINE)
_INTENTS = re.compile(
    r"^intents:\s(?s:.{,500}?)^[ -]+(examples|patterns|utterances):", re.MULTILINE
)


def matches(source: Source) -> bool:
    start = source.signature
    return bool(("intent:" in start and _NLU.search(start)) or _INTENTS.search(start))


def parse(source: Source) -> Iterator[Table]:
    import yaml

    try:
        # This loader leaves every value a string, so that an intent can be called `no`.
        whole = yaml.load("".join(source.parts()), yaml.BaseLoader)
        if "nlu" in whole:
            run = [(n, _intent(item)) for n, item in enumerate(whole["nlu"], 1) if "intent" in item]
        else:
            run = list(enumerate(records.unwrapped({"intents": whole["intents"]}) or (), 1))
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = " ".join(str(error).split())[:200]
        raise FirthError(f"Cannot read {source.name} as YAML ({reason}). Mend it.") from None
    return records.tables([run], source, "YAML", "record")


def _intent(entry: Cell) -> Cell:
    examples = entry.get("examples", "")
    if isinstance(examples, str):
        lines = [line.strip() for line in examples.split("\n")]
        texts = [line.removeprefix("-") for line in lines if not line.startswith("#")]
    else:  # each is a text, or has one beside its metadata
        texts = [item.get("text", "") if isinstance(item, dict) else item for item in examples]
        texts = [text.strip().removeprefix("- ") for text in texts]
    return {
        "intent": entry["intent"].strip(),
        "examples": list(filter(None, map(str.strip, texts))),
    }
