"""The HTTP interface."""

import asyncio
import json
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import fastapi
from fastapi import FastAPI, HTTPException, Query, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from farshore.console import log
from farshore.data.items import cause
from farshore.errors import UsageError
from farshore.serving import schema
from farshore.serving.batching import Batcher
from farshore.serving.limits import DEFAULT_MEGABYTES, MAX_FILES, MAX_REQUESTS, TooLarge
from farshore.serving.reading import stored_path
from farshore.serving.service import Options, Request, Service

_SEND = 'Send JSON as {"inputs": [...]}, or files in the multipart field `files`.'
_SMALL_BYTES = 2**20


def make_app(service: Service, megabytes: float = DEFAULT_MEGABYTES) -> FastAPI:
    """Predictions run in a thread of their own, so that the event loop stays free to answer `/health`."""
    app = FastAPI(title="farshore", version=version("farshore"), description=schema.describe(service.about, megabytes))
    batcher, open_requests = Batcher(service.answer), asyncio.Semaphore(MAX_REQUESTS)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers as long as the server runs, and says what its model predicts."""
        return {"status": "ok", **service.about}

    @app.post("/predict", openapi_extra=schema.BODY, responses=schema.RESPONSES)
    async def predict(
        http: fastapi.Request,
        abstain: Annotated[float, Query(ge=0, le=1, description="Give no label below this confidence.")] = 0.0,
        probabilities: Annotated[bool, Query(description="Add `p_<class>` for each class.")] = False,
        unfamiliar: Annotated[bool, Query(description="Add how unlike the training data an input is.")] = False,
    ) -> Response:
        """One prediction for each sample, in order, with the columns of `farshore predict`."""
        if open_requests.locked():
            raise HTTPException(503, f"{MAX_REQUESTS} requests are waiting. Try again soon.", {"Retry-After": "1"})
        options, http = Options(abstain, probabilities, unfamiliar), _limited(http, megabytes)
        async with open_requests:
            if not http.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                request = Request(values=_values(await http.body()), options=options)
                return await _respond(batcher, request)
            with TemporaryDirectory(prefix="farshore-") as folder:
                return await _respond(batcher, Request(await _store_files(http, Path(folder)), options=options))

    @app.exception_handler(RequestValidationError)
    async def bad_option(_: fastapi.Request, error: RequestValidationError) -> Response:
        return _json({"detail": " ".join(f"`{each['loc'][-1]}`: {each['msg']}." for each in error.errors())}, 422)

    @app.exception_handler(ClientDisconnect)
    async def cut_short(*_: Any) -> Response:
        return _json({"detail": "The body was cut short. Send it again."}, 400)

    return app


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value, allow_nan=False, separators=(",", ":")), status, media_type="application/json")


async def _respond(batcher: Batcher[Request, dict[str, Any]], request: Request) -> Response:
    try:
        return _json(await asyncio.wrap_future(batcher.submit(request)))
    except UsageError as error:
        return _json({"detail": str(error)}, 413 if isinstance(error, TooLarge) else 422)
    except Exception as error:
        log.warning("A prediction failed: %s: %s", type(error).__name__, error)
        return _json({"detail": "The prediction failed. The server's log has the cause."}, 500)


def _limited(http: fastapi.Request, megabytes: float) -> fastapi.Request:
    """Refuses a body by its declared length, or else as soon as too much of it has come."""
    received = 0

    def check(size: int) -> None:
        if size > megabytes * 1e6:
            raise HTTPException(
                413, f"The body is past the limit of {megabytes:g} MB. Send less, or serve with a larger --max-body."
            )

    async def receive() -> Message:
        nonlocal received
        message = await http.receive()
        check(received := received + len(message.get("body", b"")))
        return message

    check(int(http.headers.get("content-length", 0)))
    return fastapi.Request(http.scope, receive)


def _values(body: bytes) -> list[Any]:
    try:
        document = json.loads(body)
        if b"\\ud" in body.lower():  # Half an emoji, as a cut-off message leaves it, cannot be encoded later.
            document = json.loads(json.dumps(document, ensure_ascii=False).encode("utf-8", "replace"))
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {cause(error)}. {_SEND}") from None
    if not isinstance(document, dict) or not isinstance(document.get("inputs"), list):
        raise HTTPException(422, f"The body has no list `inputs`. {_SEND}")
    if len(document) > 1:
        raise HTTPException(422, "The body has other keys than `inputs`. Put options in the query: ?abstain=0.8.")
    if not document["inputs"]:
        raise HTTPException(422, "`inputs` is empty. Send at least one sample.")
    return document["inputs"]


async def _store_files(http: fastapi.Request, folder: Path) -> dict[str, str]:
    """Each file's path in `folder`, and its given name."""
    try:
        form = await http.form(max_files=MAX_FILES)
    except ValueError as error:
        raise HTTPException(400, f"The multipart body is malformed: {cause(error)}. {_SEND}") from None
    try:
        uploads = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
        if not uploads or len(uploads) < len(form.multi_items()):
            raise HTTPException(422, "Every field must be a file, called `files`. With curl: -F files=@cat.jpg")
        if sum(each.size or 0 for each in uploads) < _SMALL_BYTES:
            return _copy(uploads, folder)
        return await asyncio.to_thread(_copy, uploads, folder)
    finally:
        await form.close()


def _copy(uploads: list[UploadFile], folder: Path) -> dict[str, str]:
    files = {}
    for number, upload in enumerate(uploads, 1):
        name = upload.filename or f"file {number}"
        with (path := stored_path(folder, name)).open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        files[str(path)] = name
    return files
