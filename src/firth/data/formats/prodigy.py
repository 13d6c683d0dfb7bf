"""Prodigy's examples. One that was rejected or ignored has no label and no spans."""

from collections.abc import Iterable, Iterator

from firth.data.table import Record, Records

_OWN_KEYS = {"_input_hash", "_task_hash", "_view_id", "spans", "accept", "label"}


def matches(records: list[Record]) -> bool:
    answered = all(record.get("answer") in ("accept", "reject", "ignore") for record in records)
    return answered and any(_OWN_KEYS.intersection(record) for record in records)


def reshaped(runs: Iterable[Records], name: str) -> Iterator[Records]:
    return ([(number, _row(example)) for number, example in run] for run in runs)


def _row(example: Record) -> Record:
    if example.get("answer") != "accept":
        return example | {"label": None, "spans": None}
    label = example.get("label")
    if isinstance(chosen := example.get("accept"), list):
        label = chosen[0] if len(chosen) == 1 else chosen or None
    return example | {"label": label, "spans": example.get("spans") or []}
