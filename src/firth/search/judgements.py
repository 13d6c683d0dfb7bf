"""Which documents are relevant to which queries, and how well a ranking finds them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from firth.core.errors import FirthError, counted, flag, listing, quote, warn
from firth.core.model import Facts
from firth.data.dataset import Dataset, as_dataset
from firth.data.io import files
from firth.data.names import canonical
from firth.data.numbers import number_in
from firth.data.table import Cell, Table
from firth.data.tables import formats_of_texts, read_table
from firth.search.sources import as_id, beir_part

Gains = dict[str, dict[str, float]]  # by query, and then by document

DEPTH = 100
_NAMES = (
    ("query", "query id", "queryid", "qid", "topic", "question", "question id"),
    ("document", "document id", "doc", "doc id", "docid", "docno", "corpus id", "pid", "id"),
    ("score", "relevance", "rel", "relevant", "grade", "label", "judgement", "judgment"),
)


def files_of(judged: object, queries: object) -> tuple[Dataset, Dataset | None]:
    """Tell the judgements from any queries, which may be given before them or in BEIR's folder."""
    data, asked = _files(judged), None if queries is None else _files(queries)
    first = data.paths[0]
    if asked is None and len(data.paths) == 2:
        return Dataset(data.paths[1:], data.layout), Dataset([first], data.layout)
    if (inside := beir_part(first, "queries.jsonl")) != first:
        return Dataset([beir_part(first, "qrels/test.tsv")]), asked or Dataset([inside])
    return data, asked


def _files(source: object) -> Dataset:
    if (data := as_dataset(source)) is None:
        raise FirthError(f"Expected a path or a Dataset, got {quote(source)}.")
    return data


def read_judgements(data: Dataset, documents: Collection[str]) -> Gains:
    gains: Gains = defaultdict(dict)
    for path in data.paths:
        layout = replace(data.layout, header=data.layout.header or False, text=None, id=None)
        table = read_table(path, layout, formats_of_texts(layout))
        for place, query, document, grade in _rows(table, documents):
            if math.isnan(gain := number_in(grade)) or not (as_id(query) and as_id(document)):
                raise FirthError(
                    f"{place} has {listing([query, document, grade])}. Give a query, a document's "
                    "id, and perhaps a number for how relevant it is."
                )
            gains[as_id(query)][as_id(document)] = max(gain, 0)
    judged = {id for own in gains.values() for id, gain in own.items() if gain}
    if not (known := {id for id in judged if id in documents}):
        raise FirthError(
            f"The index has none of the relevant documents in {data}: {listing(sorted(judged))}. "
            "Give a query and a document's id in each row."
        )
    if unknown := sorted(judged - known):
        warn(
            f"Not in the index, and so never found: {counted(len(unknown), 'document')}, "
            f"{listing(unknown)}."
        )
    return gains


def _rows(table: Table, documents: Collection[str]) -> Iterator[tuple[str, Cell, Cell, Cell]]:
    rows = [str(row[0]).split() if len(row) == 1 else row for row in table.rows]
    numbered = [(table.place(i), row) for i, row in enumerate(rows) if "".join(map(str, row))]
    header = table.header
    while table.header is None and numbered and _is_heading(numbered[0][1], documents):
        header = list(map(str, numbered.pop(0)[1]))  # the last of them; the others are titles
    names = [canonical(name) for name in header or ()]
    named = [next((names.index(name) for name in usual if name in names), None) for usual in _NAMES]
    for place, row in numbered:
        if None not in named[:2] and len(row) == len(names):
            yield place, *(1 if i is None else row[i] for i in named)  # type: ignore[misc]
        elif len(row) == 4:  # TREC's, whose second column means nothing
            yield place, row[0], row[2], row[3]
        elif len(row) in (2, 3):
            yield place, row[0], row[1], row[2] if len(row) == 3 else 1
        else:
            raise FirthError(
                f"{place} has {listing(row)}. Give a query and a document's id in each row."
            )


def _is_heading(row: list[Cell], documents: Collection[str]) -> bool:
    """A judgement has a document's id after its query, or at least ends in a grade."""
    cells = [cell for cell in row if as_id(cell)]
    graded = len(cells) in (3, 4) and -2 <= number_in(cells[-1]) <= 100
    return not (graded or any(as_id(cell) in documents for cell in cells[1:3]))


def texts_of(
    gains: Gains, queries: list[tuple[str, str]] | None, source: Dataset
) -> dict[str, str]:
    """The text of each query that has a relevant document."""
    asked = [query for query, own in gains.items() if any(own.values())]
    if queries is None:
        if all(len(query.split()) == 1 and any(map(str.isdigit, query)) for query in asked):
            raise FirthError(
                f"{files.name_of(source.paths[0])} has ids of queries, such as {quote(asked[0])}. "
                f"Give their texts with {flag('queries')}."
            )
        return {query: query for query in asked}
    texts = dict(queries)
    if len(texts) < len(queries):
        repeated = next(
            id for id, text in queries if texts[id] != text or [i for i, _ in queries].count(id) > 1
        )
        raise FirthError(f"The query id {quote(repeated)} comes twice. Give each its own.")
    in_order = {str(number): text for number, (_, text) in enumerate(queries, 1)}
    if gains.keys() == in_order.keys() != texts.keys() and all(map(str.isdecimal, texts)):
        warn("The judgements number the queries in order, and not by their ids, as Cranfield's do.")
        texts = in_order
    if missing := [query for query in asked if query not in texts]:
        if len(missing) == len(asked):
            raise FirthError(f"No query has the id {quote(missing[0])}. Check {flag('queries')}.")
        warn(f"Left out {len(missing):,} judged queries that have no text: {listing(missing)}.")
    return {query: texts[query] for query in asked if query in texts}


def ranking_figures(rankings: list[list[str]], gains: list[dict[str, float]]) -> Facts:
    """As trec_eval has them: a gain is its grade, and an unjudged document is not relevant."""
    discounts, rows = 1 / np.log2(np.arange(2, 12)), []
    for ranking, own in zip(rankings, gains, strict=True):
        found = np.array([own.get(id, 0) for id in ranking] + [0] * DEPTH)
        ideal, relevant = sorted(own.values(), reverse=True)[:10], sum(map(bool, own.values()))
        ndcg = found[:10] @ discounts / (ideal @ discounts[: len(ideal)])
        reciprocal = 1 / (np.argmax(found > 0) + 1) if found[:10].any() else 0
        rows.append(
            (ndcg, *(np.count_nonzero(found[:k]) / relevant for k in (10, DEPTH)), reciprocal)
        )
    names, means = ("ndcg", "recall", "recall_at_100", "mrr"), np.mean(rows, axis=0).tolist()
    margin = 1.96 * float(np.std(rows, axis=0)[0]) / len(rows) ** 0.5
    interval = [max(means[0] - margin, 0), min(means[0] + margin, 1)]
    return {
        "queries": len(rows),
        "k": 10,
        **dict(zip(names, means, strict=True)),
        "interval": interval,
    }
