"""doccano's classified texts. It exports an empty list for a text that nobody has labelled."""

from collections.abc import Iterable, Iterator

from firth.data.table import Record, Records


def matches(records: list[Record]) -> bool:
    own = "Comments" in records[0] or records[0].keys() == {"id", "data", "label"}
    lists = (record["label"] for record in records if isinstance(record.get("label"), list))
    return own and any(isinstance(item, str) for items in lists for item in items)


def reshaped(runs: Iterable[Records], name: str) -> Iterator[Records]:
    return ([(number, _row(example)) for number, example in run] for run in runs)


def _row(example: Record) -> Record:
    if not isinstance(labels := example.get("label"), list):
        return example
    return example | {"label": labels[0] if len(labels) == 1 else labels or None}
