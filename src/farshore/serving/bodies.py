"""Receives a request's body within limits of size and time, and takes the values or the files out of it."""

import asyncio
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.types import Message

from farshore.data.items import cause
from farshore.serving import limits
from farshore.serving.reading import stored_path

_SEND = 'Send JSON as {"inputs": [...]}, or files in the multipart field `files`.'
_SMALL_BYTES = 2**18
_LARGEST_BODIES_AT_ONCE = 16


def try_again(why: str) -> HTTPException:
    return HTTPException(503, f"{why} Try again soon.", {"Retry-After": "1"})


class Bodies:
    """The bodies of all open requests share one budget of bytes. A small body is let in even when that is spent."""

    def __init__(self, megabytes: float) -> None:
        self._megabytes, self._held = megabytes, 0

    @contextmanager
    def limited(self, http: Request) -> Iterator[Request]:
        """The same request, but it raises an HTTP error as soon as its body is too large or too slow."""
        self._check_size(int(http.headers.get("content-length", 0)))
        received, clock = 0, asyncio.get_running_loop().time
        started = clock()

        async def receive() -> Message:
            nonlocal received
            deadline = min(clock(), started + received / limits.SLOWEST_BYTES_PER_SECOND) + limits.SILENCE_SECONDS
            try:
                async with asyncio.timeout_at(deadline):
                    message = await http.receive()
            except TimeoutError:
                why = "The body stalled, or came too slowly. Send it again, or in smaller requests."
                raise HTTPException(408, why, {"Connection": "close"}) from None
            size = len(message.get("body", b""))
            received, self._held = received + size, self._held + size
            self._check_size(received)
            if received > _SMALL_BYTES and self._held > _LARGEST_BODIES_AT_ONCE * self._megabytes * 1e6:
                raise try_again("Too many large requests are open.")
            return message

        try:
            yield Request(http.scope, receive)
        finally:
            self._held -= received

    def _check_size(self, size: int) -> None:
        if size > self._megabytes * 1e6:
            what = f"The body is past the limit of {self._megabytes:g} MB."
            raise HTTPException(413, f"{what} Send less, or serve with a larger --max-body.")


def json_values(body: bytes) -> list[Any]:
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


async def store_files(http: Request, folder: Path) -> dict[str, str]:
    """Each file's path in `folder`, and its given name."""
    try:
        form = await http.form(max_files=limits.MAX_FILES)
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
