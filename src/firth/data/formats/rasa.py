"""Rasa's training data in YAML. Synonyms, lookup tables and stories hold no examples."""

import re
from collections.abc import Iterator

from firth.core.errors import FirthError
from firth.data.formats import records
from firth.data.formats.source import Source
from firth.data.table import Cell, Table

_NLU = re.compile(r"^nlu:\s*(#.*\s*)*-", re.MULTILINE)


def matches(source: Source) -> bool:
    return bool(_NLU.search(source.signature)) and "intent:" in source.signature


def parse(source: Source) -> Iterator[Table]:
    import yaml

    try:
        # This loader leaves every value a string, so that an intent can be called `no`.
        entries = yaml.load("".join(source.parts()), yaml.BaseLoader)["nlu"]
        run = [(n, _intent(entry)) for n, entry in enumerate(entries, 1) if "intent" in entry]
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = " ".join(str(error).split())[:200]
        raise FirthError(f"Cannot read {source.name} as Rasa's YAML ({reason}). Mend it.") from None
    return records.tables([run], source, "Rasa YAML", "record")


def _intent(entry: Cell) -> Cell:
    examples = entry["examples"]
    if isinstance(examples, str):
        lines = [line.strip() for line in examples.split("\n")]
        texts = [line.removeprefix("-") for line in lines if line and not line.startswith("#")]
    else:
        texts = [item["text"] if isinstance(item, dict) else item for item in examples]
    return {"intent": entry["intent"].strip(), "examples": [text.strip() for text in texts]}
