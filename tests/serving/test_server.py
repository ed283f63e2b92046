"""The command, and a real server on a loopback port of its own."""

import asyncio
import gc
import html
import json
import re
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn
from runs import cli
from tiny_runs import data, run

from farshore.serving import limits
from farshore.serving.app import make_app
from farshore.serving.batching import Batcher
from farshore.serving.server import Server
from farshore.serving.service import Service

ROWS = {"inputs": [{"x": 0.5, "y": 2, "z": 1, "kind": "p"}]}
EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def running(server, listener):
    thread = threading.Thread(target=_RUN, args=(server, [listener]))
    thread.start()
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


_RUN = uvicorn.Server.run


@pytest.fixture(scope="module")
def service():
    return Service(run("table")._opened, megabytes=0.1)


@pytest.fixture(scope="module")
def client(service):
    app = make_app(service, hosts=["Proxy.test"], origins=["https://app.test/"])
    with running(Server(app), socket.create_server(("127.0.0.1", 0))) as made:
        yield made


def test_the_command_serves_a_plugin_s_run_on_loopback(capsys, monkeypatch, tmp_path):
    from farshore.data.registry import DATA_TYPES

    monkeypatch.setattr(DATA_TYPES, "members", DATA_TYPES.available())
    monkeypatch.setattr(gc, "freeze", lambda: None)
    (plugin := tmp_path / "dna.py").write_text((EXAMPLES / "dna.py").read_text() + "# To train.\n")
    for number in range(12):
        (folder := tmp_path / "data" / "a" / "AC"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.fa").write_text(folder.name * 30 + "GT" * number)
    quick = ["--method", "erm", "--epochs", 20, "--set", "report=false", "--labeled", "a"]
    assert cli(capsys, "train", tmp_path / "data", *quick, "--plugin", plugin, "--out", tmp_path / "run").code == 0
    del DATA_TYPES.members["dna"]
    assert "--plugin" in cli(capsys, "serve", tmp_path / "run", "--port", 0).err
    seen = []

    def visit(server, listeners):
        with running(server, listeners[0]) as client:
            seen.append(listeners[0].getsockname()[0])
            seen.append(
                client.post("/predict", files={"files": ("new.fa", "C" * 30)}).json()["predictions"][0]["label"]
            )

    monkeypatch.setattr(uvicorn.Server, "run", visit)
    for words in ["report"], ["serve", "--port", 0]:
        DATA_TYPES.members.pop("dna", None)
        plugin.write_text(plugin.read_text() + "# As in a new process.\n")
        assert (result := cli(capsys, *words, tmp_path / "run", "--plugin", plugin)).code == 0
    assert seen == ["127.0.0.1", "C"] and "http://127.0.0.1:" in result.out
    del DATA_TYPES.members["dna"]
    plugin.write_text(plugin.read_text() + "# Again.\n")
    refused = cli(capsys, "export", tmp_path / "run", "--plugin", plugin, "--out", tmp_path / "model.onnx")
    assert refused.code == 2 and "dna data has no ONNX input" in refused.err


def test_a_port_in_use_is_refused(client, capsys):
    result = cli(capsys, "serve", run("table").path, "--port", client.base_url.port)
    assert result.code == 2 and "in use" in result.err and "--port" in result.err


def test_the_openapi_document_has_both_bodies_and_the_limit(client):
    document = client.get("/openapi.json").json()
    assert set(document["paths"]["/predict"]["post"]["requestBody"]["content"]) == {
        *("multipart/form-data", "application/json")
    }
    assert "0.1 MB" in document["info"]["description"]


def test_health_names_the_columns_and_the_checksum(client, service):
    health, stored = client.get("/health").json(), json.loads(service.run.folder.checksums.read_text())
    assert sorted(health["columns"]) == sorted(ROWS["inputs"][0]) and health["checksum"] == stored["checksum"]


def test_the_page_needs_no_other_site_and_its_example_is_answered(client):
    page = client.get("/").text
    assert page == client.get("/docs").text and set(re.findall(r"https?://([^:/]+)", page)) == {"127.0.0.1"}
    example = html.unescape(re.search(r"<textarea[^>]*>(.*)</textarea>", page)[1])
    assert list(client.post("/predict", content=example).json()) == ["predictions"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "other.test"}, 403),
        ({"host": "127.0.0.1.other.test:PORT"}, 403),
        ({"host": "[::1"}, 403),
        ({"origin": "http://other.test:PORT"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "LOCALHOST:PORT", "origin": "http://localhost:PORT"}, 200),
        ({"host": "[::1]:PORT"}, 200),
        ({"host": "proxy.test", "origin": "https://proxy.test"}, 200),
        ({"origin": "https://app.test"}, 200),
    ],
)
def test_only_this_machine_and_allowed_sites_are_answered(client, headers, status):
    headers = {name: value.replace("PORT", str(client.base_url.port)) for name, value in headers.items()}
    response = client.post("/predict", json=ROWS, headers=headers)
    assert response.status_code == client.get("/health", headers=headers).status_code == status
    assert ("access-control-allow-origin" in response.headers) == ("app.test" in str(headers))


def stalled(client, start=b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"):
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20)
    connection.sendall(start)
    return connection


def test_stalled_requests_block_nobody_and_are_dropped(client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUESTS", 2)
    with stalled(client), stalled(client), stalled(client):
        assert client.post("/predict", json=ROWS).status_code == 200
    monkeypatch.setattr(limits, "SILENCE_SECONDS", 0.3)
    with stalled(client) as in_body, stalled(client, b"POST /pre") as in_headers:
        assert in_body.recv(1000).startswith(b"HTTP/1.1 408") and in_headers.recv(1000) == b""


def test_a_stalled_upload_does_not_hold_up_the_shutdown(service, monkeypatch):
    monkeypatch.setattr(limits, "SHUTDOWN_SECONDS", 0.2)
    with running(Server(make_app(service)), socket.create_server(("127.0.0.1", 0))) as client:
        connection = stalled(client)
        assert client.post("/predict", json=ROWS).status_code == 200
    with connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 503")


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"content": b"{"}, 400, "not JSON"),
        ({"content": b"[" * 50_000}, 400, "not JSON"),
        ({"content": b"\xff\xfe\xfd"}, 400, "not JSON"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}, 400, "multipart"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ({"json": [1]}, 422, "no list `inputs`"),
        ({"json": {"inputs": []}}, 422, "empty"),
        ({"json": ROWS | {"abstain": 1}}, 422, "query"),
        ({"json": ROWS, "params": {"abstain": "nan"}}, 422, "`abstain`"),
        ({"json": ROWS, "params": {"adapt": "auto"}}, 422, "Unknown option 'adapt'"),
        ({"json": {"inputs": [{"x": 1}]}}, 422, "lacks columns"),
        ({"files": {"file": ("a.csv", b"x\n1")}}, 422, "called `files`"),
        ({"files": {"files": (None, "a.csv")}}, 422, "must be a file"),
        ({"json": {"inputs": [{str(key): 0} for key in range(5000)]}}, 413, "cells"),
    ],
)
def test_bad_requests(client, request_, status, words):
    response = client.post("/predict", **request_)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text


@pytest.mark.parametrize("kind", ["application/json", "multipart/form-data; boundary=b"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_it_ends(client, kind, chunked):
    start = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.csv"\r\n\r\n' + bytes(110_000)
    length = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {10**12}"
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=5) as connection:
        connection.sendall(
            f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n{length}\r\n\r\n".encode()
        )
        connection.sendall(b"%x\r\n%s\r\n" % (len(start), start) if chunked else b"")
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_health_answers_during_a_prediction_and_uploads_are_removed(client, service, monkeypatch, tmp_path):
    began, may_end, rows = threading.Event(), threading.Event(), service._rows
    monkeypatch.setattr(service, "_rows", lambda *given: (began.set(), may_end.wait(20), rows(*given))[2])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(client.post, "/predict", files={"files": ("rows.csv", data("table").read_bytes())})
        assert began.wait(20) and client.get("/health", timeout=2).json()["classes"] == service.classes
        assert not slow.done() and list(tmp_path.iterdir())
        may_end.set()
        assert slow.result().status_code == 200 and not list(tmp_path.iterdir())


def test_a_fault_of_the_server_is_a_500_and_it_goes_on(client, service, monkeypatch, said):
    with monkeypatch.context() as patch:
        patch.setattr(service, "_rows", lambda *_: 1 / 0)
        assert client.post("/predict", json=ROWS).status_code == 500 and "ZeroDivisionError" in said[-1]
    assert client.post("/predict", json=ROWS).status_code == 200


def test_what_arrives_during_one_batch_forms_the_next():
    batches, began, may_end = [], threading.Event(), threading.Event()

    def work(jobs):
        batches.append(jobs)
        began.set()
        may_end.wait(20)
        return [ValueError() if job == 2 else -job for job in jobs]

    async def submit_all():
        batcher = Batcher(work)
        futures = [batcher.submit(0)]
        assert await asyncio.to_thread(began.wait, 20)
        futures += map(batcher.submit, range(1, 5))
        futures.pop().cancel()
        may_end.set()
        return await asyncio.gather(*futures, return_exceptions=True)

    results = asyncio.run(submit_all())
    assert isinstance(results.pop(2), ValueError) and results == [0, -1, -3] and batches == [[0], [1, 2, 3]]
