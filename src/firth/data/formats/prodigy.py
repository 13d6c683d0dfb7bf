"""Prodigy's examples. One that was ignored has no label and no spans."""

from collections.abc import Iterable, Iterator

from firth.data.table import Cell, Record, Records

_OWN_KEYS = {"_input_hash", "_task_hash", "_view_id", "spans", "accept", "label"}


def matches(records: list[Record]) -> bool:
    answered = all(record.get("answer") in ("accept", "reject", "ignore") for record in records)
    return answered and any(_OWN_KEYS.intersection(record) for record in records)


def reshaped(runs: Iterable[Records], name: str) -> Iterator[Records]:
    whole = [item for run in runs for item in run]  # what an answer means depends on the others
    examples = [example for _, example in whole]
    binary = len({str(example["label"]) for example in examples if "label" in example}) == 1
    several = any(map(_allows_several, examples))
    if _are_single_spans(examples):
        yield _merged(whole)
        return
    yield [
        (number, example | {"label": _label(example, binary, several), "spans": _spans(example)})
        for number, example in whole
    ]


def _are_single_spans(examples: list[Record]) -> bool:
    """Whether each question was about one span, as `ner.teach` asks them, and not a whole text."""
    if not all(len(x.get("spans") or ()) <= 1 and "label" not in x for x in examples):
        return False
    views = {example.get("_view_id") for example in examples}
    texts = {str(example.get("text")) for example in examples}
    spanned = any(example.get("spans") for example in examples)
    return spanned and (views == {"ner"} or (views == {None} and len(texts) < len(examples)))


def _merged(whole: Records) -> Records:
    """Give each text once, with all the spans that were accepted in it."""
    texts: dict[str, tuple[int, Record]] = {}
    for number, example in whole:
        _, first = texts.setdefault(str(example.get("text")), (number, example | {"spans": None}))
        if (spans := _spans(example)) is not None:
            first["spans"] = [*(first["spans"] or ()), *spans]
    return list(texts.values())


def _label(example: Record, binary: bool, several: bool) -> Cell:
    """To reject the only label is to give the other class. Among several, it names none."""
    answer, label, chosen = example.get("answer"), example.get("label"), example.get("accept")
    if isinstance(chosen, list):
        return None if answer != "accept" else chosen if several else next(iter(chosen), None)
    if answer == "reject" and binary and label is not None:
        return f"not {label}"
    return label if answer == "accept" else None


def _allows_several(example: Record) -> bool:
    config, chosen = example.get("config"), example.get("accept")
    stated = isinstance(config, dict) and config.get("choice_style") == "multiple"
    return stated or (isinstance(chosen, list) and len(chosen) > 1)


def _spans(example: Record) -> Cell:
    return example.get("spans") or [] if example.get("answer") == "accept" else None
