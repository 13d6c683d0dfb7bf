"""SQuAD's JSON: a row for each paragraph, with its article's title and its questions."""

from collections import Counter
from collections.abc import Iterable, Iterator

from firth.data.table import Record, Records


def matches(records: list[Record]) -> bool:
    return all(
        isinstance(paragraphs := record.get("paragraphs"), list)
        and all(isinstance(one, dict) and "context" in one for one in paragraphs)
        for record in records
    ) and any(record["paragraphs"] for record in records)


def reshaped(runs: Iterable[Records], name: str) -> Iterator[Records]:
    counts: Counter[str] = Counter()
    for run in runs:
        rows = []
        for number, article in run:
            title = str(article.get("title") or number)
            paragraphs = article.get("paragraphs")
            for paragraph in paragraphs if isinstance(paragraphs, list) else ():
                counts[title] += 1
                own = paragraph if isinstance(paragraph, dict) else {}
                row = {"id": f"{title}#{counts[title]}", "text": own.get("context"), "title": title}
                rows.append((number, row | {"qas": own.get("qas")}))
        yield rows
