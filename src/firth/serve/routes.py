"""Which routes a model has, and the work behind each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from firth import answers, catalog
from firth.answers import Cells, plain, records
from firth.core.errors import FirthError
from firth.core.model import Encoder, WordEncoder
from firth.serve import bodies

KEYS = {
    "predict": "predictions",
    "explain": "explanations",
    "encode": "vectors",
    "similar": "neighbours",
}

# Every word is taken away in turn, so the time grows as the square of the length.
_MOST_EXPLAINED = 20_000
_SAMPLES = "The cat sat. Where is it?", "Naïve café, 東京?"  # other scripts take other kernels


@dataclass(frozen=True)
class Route:
    body: type[bodies.Body]
    work: Callable[..., list[Any]]  # from texts and the body's options, to a result for each
    merges: bool = False  # whether the texts of several requests can go through as one batch
    most_characters: int | None = None
    samples: tuple[Any, ...] = _SAMPLES  # to warm it on


def routes_of(model: Any, name: str) -> dict[str, Route]:
    routes = _BY_JOB.get(catalog.job_of(model), lambda _: {})(model)
    if isinstance(model, Encoder):
        routes["encode"] = Route(bodies.Texts, lambda t: answers.vectors(model.encode(t)), True)
    search = answers.Search(model, name)
    with suppress(FirthError):  # it has no vectors
        samples = _SAMPLES if isinstance(model, WordEncoder) else (search.vectors.keys[0],)
        routes["similar"] = Route(bodies.Similar, partial(_similar, search), samples=samples)
    return routes


def _rows(ask: Callable[..., Cells], model: Any, texts: list[Any], **options: Any) -> list[Any]:
    return records(ask(model, texts, **options) | {"text": texts})


def _similar(search: answers.Search, texts: list[str], **options: Any) -> list[Any]:
    return search.neighbours(list(map(search.query_in, texts)), **options)


def _classifier(model: Any) -> dict[str, Route]:
    width = model.describe().get("symbolic_columns")

    def read(texts: list[Any]) -> list[Any]:
        return (
            [answers.row_in(t, width) if isinstance(t, str) else t for t in texts]
            if width
            else texts
        )

    def predict(texts: list[Any], **options: Any) -> list[Any]:
        return _rows(answers.classified, model, read(texts), **options)

    def explain(texts: list[Any], label: Any) -> list[Any]:
        return [plain(model.explain(text, label)) for text in read(texts)]

    samples = (["a"] * width,) if width else _SAMPLES
    return {
        "predict": Route(
            bodies.ClassifyRows if width else bodies.Classify, predict, True, None, samples
        ),
        "explain": Route(
            bodies.ExplainRows if width else bodies.Explain,
            explain,
            False,
            _MOST_EXPLAINED,
            samples,
        ),
    }


def _answerer(model: Any) -> dict[str, Route]:
    from firth.data.stories import Story, as_story, story_in

    def read(texts: list[Any]) -> list[Story]:
        return [story_in(t) if isinstance(t, str) else as_story(vars(t), "A story") for t in texts]

    def predict(texts: list[Any]) -> list[Any]:
        stories = read(texts)
        asked = {"question": [story.question for story in stories]}
        return records(answers.answered(model, stories) | asked)

    def explain(texts: list[Any]) -> list[Any]:
        return [plain(model.explain(story)) for story in read(texts)]

    return {
        "predict": Route(bodies.Stories, predict),
        "explain": Route(bodies.Stories, explain, most_characters=_MOST_EXPLAINED),
    }


def _attribution(model: Any) -> dict[str, Route]:
    from firth.authorship.attribution_case import attribution_cases
    from firth.authorship.documents import as_document

    def read(texts: list[str]) -> list[Any]:
        return [as_document(text, i) for i, text in enumerate(texts)]

    def predict(texts: list[str], open: bool | None, top_k: int) -> list[Any]:
        judged, doubts = model._examine(read(texts), open)
        return records(answers.attributed(model, judged, doubts, top_k))

    def explain(texts: list[str], open: bool | None) -> list[Any]:
        documents = read(texts)
        return plain(attribution_cases(model, documents, *model._examine(documents, open)))

    return {
        "predict": Route(bodies.Attribute, predict),
        "explain": Route(bodies.Documents, explain),
    }


def _verification(model: Any) -> dict[str, Route]:
    from firth.authorship.documents import as_document
    from firth.authorship.pairs import as_problems
    from firth.authorship.verification_case import verification_cases

    def read(texts: list[Any]) -> list[Any]:
        def documents(known: Any) -> Any:  # so that no string is looked up as a file's name
            return (
                known if isinstance(known, str) else [*map(as_document, known, range(len(known)))]
            )

        return as_problems([(documents(known), questioned) for known, questioned in texts])

    def predict(texts: list[Any]) -> list[Any]:
        problems = read(texts)
        ids = {"id": [problem.id for problem in problems]}
        return records(ids | answers.verified(model, *model._examine(problems)))

    def explain(texts: list[Any]) -> list[Any]:
        problems = read(texts)
        return plain(verification_cases(model, problems, *model._examine(problems)))

    route = partial(Route, bodies.Pairs, samples=(_SAMPLES,))
    return {"predict": route(predict), "explain": route(explain)}


def _predicting(body: type[bodies.Body], ask: Callable[..., Cells]) -> Any:
    return lambda model: {"predict": Route(body, partial(_rows, ask, model))}


_BY_JOB: dict[str, Callable[[Any], dict[str, Route]]] = {
    catalog.ANSWERING: _answerer,
    catalog.ATTRIBUTION: _attribution,
    catalog.CLASSIFIER: _classifier,
    catalog.LANGUAGE: _predicting(bodies.Continue, answers.continued),
    catalog.TAGGING: _predicting(bodies.Tag, answers.tagged),
    catalog.TRANSLATION: _predicting(bodies.Translate, answers.translated),
    catalog.VERIFICATION: _verification,
}
