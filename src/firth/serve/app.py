"""The application for one model."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from firth import __version__, catalog
from firth.core.errors import FirthError, counted, quote
from firth.core.model import Component, Facts
from firth.report.pages import render
from firth.serve import embeddings
from firth.serve.access import OPEN_PATHS, Access
from firth.serve.guard import Guard, refuse, respond
from firth.serve.limits import Limits, Refusal
from firth.serve.metrics import Metrics
from firth.serve.routes import Problem, Route, routes_of
from firth.serve.runner import Runner, attempt

_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The host or the origin is not allowed.",
    413: "The body or the batch is too large, or took too long.",
    422: "The body is not what the route takes.",
    503: "The server is overloaded.",
}
_SHAPE = 'Send JSON in UTF-8, as in {"texts": ["a text"]}.'


def application(
    model: Component,
    limits: Limits,
    access: Access,
    fixed: Facts | None = None,
    *,
    among_others: bool = False,
) -> ASGIApp:
    """Make a model's warmed application. `among_others` says that it is one of several workers."""
    routes, metrics = routes_of(model, fixed), Metrics(among_others)
    warm(routes)
    app = FastAPI(
        title=f"firth {model.kind}",
        version=__version__,
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        # Its logs would quote the texts of a bad request to any OpenTelemetry exporter.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    runners = {verb: Runner(route, limits.max_seconds) for verb, route in routes.items()}
    problems: Any = {s: {"model": Problem, "description": d} for s, d in _REFUSALS.items()}
    for verb, route in routes.items():
        metrics.expect(route.verb.expected(route.subject))
        app.post(
            f"/{verb}",
            name=verb,
            operation_id=verb,
            response_model=route.reply,
            responses=problems,
        )(_endpoint(verb, route, runners[verb], limits, metrics))

    paths = [f"/{verb}" for verb in routes]
    if "encode" in routes and isinstance(routes["encode"].work(["a"], {})[0], list):  # not sparse

        @app.post(embeddings.PATH, response_model=Facts, operation_id="embed", responses=problems)
        async def embed(body: embeddings.Embeddings, request: Request) -> Response:
            _check_count(len(body.texts), limits)
            vectors, _ = await runners["encode"].run(body.texts, {}, request.receive)
            metrics.texts(embeddings.PATH, len(vectors))
            return respond(body.reply(vectors, model.kind))

    facts = {"model": model.kind} | model.describe() | {"routes": paths, "limits": asdict(limits)}
    job = catalog.job_of(model)
    view = job.view.read_text(encoding="utf-8")
    prompts = (job.predict and job.predict.prompts(model)) or job.prompts
    shown: Facts = {"kind": model.kind, "routes": list(routes), "prompts": prompts, "view": view}
    shown["job"] = catalog.kinds()[model.kind].job.name
    shown["blanks"] = bool(job.predict and job.predict.takes_blanks(model))
    stamp = hashlib.sha256(repr((shown, __version__)).encode()).hexdigest()[:16]
    page = render("serve.html", stamp=stamp, seconds=limits.max_seconds, **shown)

    @app.get("/", response_class=HTMLResponse, operation_id="page")
    async def try_it() -> Response:
        return HTMLResponse(page)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model", response_model=Facts, operation_id="model")
    async def describe() -> Response:
        return respond(facts)

    @app.get("/metrics", response_class=PlainTextResponse, operation_id="metrics")
    async def measure() -> Response:
        return PlainTextResponse(metrics.page(), media_type="text/plain; version=0.0.4")

    async def explain_refusal(_: Request, error: Exception) -> Response:
        return refuse(_refusal_for(error, paths))

    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, explain_refusal)
    if access.token:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path in schema["paths"].keys() - OPEN_PATHS:
            for operation in schema["paths"][path].values():
                operation["security"] = [{"token": []}]
    known = {*OPEN_PATHS, "/model", "/metrics", embeddings.PATH, *paths}
    guard = Guard(app, limits, access, metrics, known)
    if not access.origins:
        return guard
    return CORSMiddleware(guard, access.origins, ("GET", "POST"), allow_headers=["*"])


def warm(routes: dict[str, Route]) -> None:
    """Compile or load the kernels, and build the network, that the first caller would wait for."""
    for route in routes.values():
        for sample in route.samples:
            outcome = attempt(route, *_parts(route.body(texts=[sample])))
            if route.fixed and isinstance(outcome, Refusal):
                raise FirthError(outcome.detail)


def _parts(body: BaseModel) -> tuple[list[Any], Facts]:
    options = dict(vars(body))
    return options.pop("texts"), options


def _check_count(count: int, limits: Limits) -> None:
    if count > limits.max_batch:
        raise Refusal(
            413,
            f"There are {counted(count, 'text')}, and the limit is {limits.max_batch:,}. "
            "Send fewer, or raise --max-batch.",
        )


def _endpoint(
    verb: str, route: Route, runner: Runner, limits: Limits, metrics: Metrics
) -> Callable[..., object]:
    async def endpoint(body: BaseModel, request: Request) -> Response:
        texts, options = _parts(body)
        lists = (value for value in vars(body).values() if isinstance(value, list | tuple))
        _check_count(max(map(len, lists)), limits)
        if (most := route.verb.most_characters) and sum(len(str(text)) for text in texts) > most:
            raise Refusal(413, f"/{verb} takes {most:,} characters at most. Send less at a time.")
        results, warnings = await runner.run(texts, options, request.receive)
        metrics.texts(f"/{verb}", len(texts))
        metrics.count(route.verb.measure(route.subject, texts, results))
        return respond({route.verb.key: results} | ({"warnings": warnings} if warnings else {}))

    endpoint.__annotations__["body"] = route.body  # which is where FastAPI looks for the schema
    return endpoint


def _refusal_for(error: Exception, paths: list[str]) -> Refusal:
    """Word an error as one sentence, where FastAPI would give a list that repeats the input."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        details = {
            400: f"The body cannot be read. {_SHAPE}",
            404: f"There is no such route. This model answers POST {', '.join(paths)}.",
            405: f"This route takes {(error.headers or {}).get('Allow')} only.",
        }
        detail = details.get(error.status_code, error.detail)
        return Refusal(error.status_code, detail, dict(error.headers or {}))
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    _, *place = first["loc"]
    if first["type"] == "json_invalid":
        fault = f"{first['ctx']['error']} at character {place[0]:,}"
        return Refusal(400, f"The body is not JSON: {fault}. {_SHAPE}")
    if not place:
        return Refusal(422, f"The body is not a JSON object. {_SHAPE}")
    where = quote(place[0]) + "".join(f"[{i}]" for i in place[1:] if isinstance(i, int))
    return Refusal(422, f"{where}: {first['msg']}. /openapi.json says what the route takes.")
