"""The HTTP interface."""

import asyncio
import json
import shlex
import time
from collections.abc import Collection
from functools import lru_cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qsl

import fastapi
import jinja2
from fastapi import FastAPI, HTTPException, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from starlette.exceptions import HTTPException as StarletteError
from starlette.requests import ClientDisconnect

from farshore.console import log
from farshore.errors import UsageError, unknown
from farshore.modalities.made_up import made_up_input
from farshore.serving import limits, schema
from farshore.serving.batching import Batcher
from farshore.serving.bodies import Bodies, json_values, store_files, try_again
from farshore.serving.origins import OriginCheck
from farshore.serving.schema import Options
from farshore.serving.service import Json, Request, Service

_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"))


def make_app(service: Service, hosts: Collection[str] | None = None, origins: Collection[str] = ()) -> FastAPI:
    """Predictions run in a thread of their own, so that the event loop stays free to answer `/health`.

    `hosts` are the names that requests may use beside those of loopback; with None, neither `Host` nor `Origin` is
    checked. `origins` are the sites whose pages may call the server.
    """
    description = schema.describe(service.about, service.megabytes)
    made_up = made_up_input(service.model.modality, service.model.columns)
    example = None if made_up is None else {"inputs": [made_up]}
    app = FastAPI(title="farshore", version=version("farshore"), description=description, docs_url=None, redoc_url=None)
    app.state.batcher = batcher = Batcher(service.answer)
    bodies, origins = Bodies(service.megabytes), [each.lower().rstrip("/") for each in origins]
    if origins:
        app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["GET", "POST"])
    if hosts is not None:
        app.add_middleware(OriginCheck, hosts=hosts, origins=origins)

    @app.post("/predict", openapi_extra=schema.operation(example), responses=schema.RESPONSES)
    async def predict(http: fastapi.Request) -> Response:
        """One prediction for each sample, in order, with the columns of `farshore predict`."""
        started = time.perf_counter()
        try:
            with bodies.limited(http) as limited:
                response = _json(await _answer(limited, batcher))
        except (Exception, asyncio.CancelledError) as error:
            refusal = _as_http_error(error)
            response = _json({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        service.metrics.count_request(response.status_code, time.perf_counter() - started)
        return response

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers as long as the server runs, and says what its model reads and predicts."""
        return {"status": "ok", **service.about}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Requests, latency, the mix of answers and the share of unfamiliar inputs, for Prometheus."""
        return Response(service.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    template = jinja2.Template(files(__package__).joinpath("page.html").read_text("utf-8"), autoescape=True)

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def page(http: fastapi.Request) -> Response:
        body = json.dumps(example, ensure_ascii=False) if example else ""
        values = {"about": service.about, "options": Options.model_fields, "errors": schema.ERRORS}
        values |= {"name": service.run.path.resolve().name, "description": description, "url": http.base_url}
        return HTMLResponse(template.render(values, example=body, quoted_example=shlex.quote(body)))

    return app


async def _answer(http: fastapi.Request, batcher: Batcher[Request, Json]) -> Json:
    """A request takes a place in the queue only once it is whole, so a stalled upload keeps nobody waiting."""

    def submit(request: Request) -> asyncio.Future[Json]:
        if len(batcher.waiting) >= limits.MAX_REQUESTS:
            raise try_again(f"{limits.MAX_REQUESTS} requests are waiting.")
        return batcher.submit(request)

    options = _options(http.scope["query_string"])
    if not http.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await submit(Request(values=json_values(await http.body()), options=options))
    with TemporaryDirectory(prefix="farshore-", ignore_cleanup_errors=True) as folder:
        return await submit(Request(await store_files(http, Path(folder)), options=options))


@lru_cache(64)
def _options(query: bytes) -> Options:
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    if strange := [name for name in given if name not in Options.model_fields]:
        raise unknown("option", strange[0], Options.model_fields)
    try:
        return Options.model_validate(given)
    except ValidationError as error:
        raise UsageError(" ".join(f"`{each['loc'][0]}`: {each['msg']}." for each in error.errors())) from None


def _as_http_error(error: BaseException) -> StarletteError:
    if isinstance(error, StarletteError):
        return error
    if isinstance(error, UsageError):
        return HTTPException(413 if isinstance(error, limits.TooLarge) else 422, str(error))
    if isinstance(error, ClientDisconnect):
        return HTTPException(400, "The body was cut short. Send it again.")
    if isinstance(error, asyncio.CancelledError):
        return try_again("The server is stopping.")
    log.warning("A prediction failed: %s: %s", type(error).__name__, error)
    return HTTPException(500, "The prediction failed. The server's log has the cause.")


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(_ENCODER.encode(value), status, headers, "application/json")
