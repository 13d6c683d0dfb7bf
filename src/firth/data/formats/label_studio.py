"""Label Studio's tasks. Each gives its text, a column for each set of choices, and `spans`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from firth.core.errors import FirthError, counted, warn
from firth.data.names import LABEL_ORDER, TEXT_ORDER, canonical
from firth.data.table import Cell, Record, Records


def matches(records: list[Record]) -> bool:
    return isinstance(records[0].get("data"), dict) and isinstance(_annotations(records[0]), list)


def reshaped(runs: Iterable[Records], name: str) -> Iterator[Records]:
    key, disputed = None, []
    for run in runs:
        rows = []
        key = key or next(filter(None, (_annotated_key(task) for _, task in run)), None)
        for number, task in run:
            try:
                key = key or _text_key(task["data"])
                done = [a for a in _annotations(task) or () if not a.get("was_cancelled")]
                done = [a for a in done if a.get("ground_truth")] or done
                answers = [_answers(annotation["result"]) for annotation in done]
                row = {"id": task.get("id"), "text": task["data"].get(key), "data": task["data"]}
            except (LookupError, TypeError, AttributeError, ValueError):
                raise FirthError(
                    f"{name}, record {number:,} is not a Label Studio task of text, with data and "
                    "annotations. Export the project again, as JSON."
                ) from None
            if any(other != answers[0] for other in answers):
                disputed.append(number)
            rows.append((number, row | (answers[0] if answers else {})))
        yield rows
    if disputed:
        warn(
            f"{name}: annotators disagree on {counted(len(disputed), 'task')} (first: record "
            f"{disputed[0]:,}); took the first annotation of each."
        )


def answer_columns(header: list[str]) -> list[str] | None:
    """Name the annotators' column in a flat export, where an imported one may pass for the label.

    Return no name if it cannot be told, and None if there is no such doubt.
    """
    if not {"id", "annotator", "annotation_id"} <= set(header):
        return None
    # JSON-MIN has the task's own columns, then its id, then the answers.
    between = header[header.index("id") + 1 : header.index("annotator")]
    if len(between) == 1 and canonical(between[0]) not in TEXT_ORDER:
        return [canonical(between[0])]
    return [] if sum(canonical(name) in LABEL_ORDER for name in header) > 1 else None


def _annotated_key(task: Record) -> str | None:
    """A result names the tag that showed the text, which is usually called as its key is."""
    with suppress(LookupError, TypeError, AttributeError):
        for annotation in _annotations(task):
            for result in annotation["result"]:
                if isinstance(task["data"].get(name := result.get("to_name")), str):
                    return str(name)
    return None


def _annotations(task: Record) -> Cell:
    return task.get("annotations", task.get("completions"))  # as it was called before 1.0


def _text_key(data: Record) -> str:
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    usual = [key for name in TEXT_ORDER for key in texts if key.lower() == name]
    return usual[0] if usual else max(texts, key=lambda key: len(texts[key].split()))


def _answers(results: list[Record]) -> Record:
    answers: Record = {}
    spans: list[Record] = []
    for result in results:
        value = result.get("value") or {}  # a relation has none
        if "labels" in value and "start" in value:
            spans.append({key: value.get(key) for key in ("start", "end", "text", "labels")})
        elif "start" not in value and (chosen := value.get("choices") or value.get("taxonomy")):
            labels = ["/".join(path) if isinstance(path, list) else path for path in chosen]
            answers[result["from_name"]] = labels[0] if len(labels) == 1 else sorted(labels)
        elif "rating" in value:
            answers[result["from_name"]] = value["rating"]
    return answers | {"spans": sorted(spans, key=lambda span: span["start"])}
