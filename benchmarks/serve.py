"""`farshore serve` under load on loopback: failed requests, memory over time, and its rate beside two baselines.

    python benchmarks/serve.py RUN INPUT [--clients 16] [--seconds 60] [--per-request 1]

INPUT is a folder of samples, which are uploaded, or a CSV or Parquet table, whose rows are sent as JSON. `predict` is
timed in this process on the same samples, with the model loaded and warm, before and after the load. An empty FastAPI
route then gets the same requests from the same clients. The clients share the servers' cores, so the two servers are
also compared by their CPU time for a request. That and memory are read from /proc, so this needs Linux.
"""

import http.client
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx
import pandas as pd
from common import FARSHORE, hardware, parser, quiet

import farshore
from farshore.data.read import input_files
from farshore.machine import keep_freed_memory

EMPTY_SERVER = """
import socket, fastapi, uvicorn

app = fastapi.FastAPI()

@app.post("/predict")
@app.get("/health")
async def nothing():
    return {"predictions": []}

listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print("%s:%d" % listener.getsockname(), flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
"""


@dataclass
class Load:
    predictions: int
    failures: int
    waits: list[float]
    watched: list[tuple[float, float]]
    seconds: float
    cpu_seconds: float


@dataclass
class Sent:
    content_type: str
    body: bytes


def samples(place: Path, modality: str, most: int) -> list:
    if place.is_dir():
        found = input_files(str(place), modality)
    else:
        table = pd.read_parquet(place) if place.suffix == ".parquet" else pd.read_csv(place)
        found = json.loads(table.to_json(orient="records", date_format="iso"))
    return random.Random(0).sample(found, min(most, len(found)))


def encode(some: list) -> Sent:
    if isinstance(some[0], dict):
        return Sent("application/json", json.dumps({"inputs": some}).encode())
    files = [("files", (Path(path).name, Path(path).read_bytes())) for path in some]
    request = httpx.Request("POST", "http://127.0.0.1", files=files)
    return Sent(request.headers["content-type"], request.read())


def predict_rate(run: farshore.Run, inputs: list) -> float:
    started = time.perf_counter()
    return len(run.predict(inputs)) / (time.perf_counter() - started)


def client(port: int, requests: list[Sent], until: float) -> tuple[int, int, list[float]]:
    """Predictions, failed requests, and each request's seconds."""
    connection, predictions, failures, waits = http.client.HTTPConnection("127.0.0.1", port, timeout=120), 0, 0, []
    for sent in itertools.cycle(requests):
        if (started := time.perf_counter()) > until:
            break
        try:
            connection.request("POST", "/predict", sent.body, {"Content-Type": sent.content_type})
            predictions += len(json.load(connection.getresponse())["predictions"])
        except (OSError, http.client.HTTPException, KeyError, ValueError):
            failures += 1
            connection.close()
        waits.append(time.perf_counter() - started)
    return predictions, failures, waits


def watch(pid: int, port: int) -> tuple[float, float]:
    """The server's resident memory in MB, and the seconds that /health takes."""
    started, connection = time.perf_counter(), http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200
    seconds = time.perf_counter() - started
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000, seconds


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def under_load(command: list[str], requests: list[Sent], count: int, seconds: float) -> Load:
    """Start a server that prints its address, and let so many clients ask it."""
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
        client(port, requests, time.perf_counter() + 2)
        with ThreadPoolExecutor(count) as pool:
            started, spent, watched = time.perf_counter(), cpu_seconds(server.pid), []
            turns = [requests[number::count] or requests for number in range(count)]
            clients = [pool.submit(client, port, own, started + seconds) for own in turns]
            for step in range(1, 13):
                time.sleep(max(0, started + seconds * step / 12 - time.perf_counter()))
                watched.append(watch(server.pid, port))
            predictions, failures, waits = zip(*(each.result() for each in clients), strict=True)
        times = time.perf_counter() - started, cpu_seconds(server.pid) - spent
        return Load(sum(predictions), sum(failures), sorted(itertools.chain(*waits)), watched, *times)
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    arguments = parser(__doc__, data=False)
    arguments.add_argument("run", type=Path)
    arguments.add_argument("input", type=Path)
    arguments.add_argument("--clients", type=int, default=16)
    arguments.add_argument("--seconds", type=float, default=60)
    arguments.add_argument("--per-request", type=int, default=1, help="samples in each request")
    arguments.add_argument("--samples", type=int, default=256, help="how many different samples to use")
    given = arguments.parse_args()
    quiet()
    keep_freed_memory()  # As `farshore predict` does.
    run = farshore.load(given.run)
    inputs = samples(given.input, run.metrics["modality"], given.samples)
    requests = [encode(inputs[at : at + given.per_request]) for at in range(0, len(inputs), given.per_request)]
    run.predict(inputs[:16])
    rates = [predict_rate(run, inputs)]

    command = [*FARSHORE, "serve", str(given.run), "--port", "0"]
    served = under_load(command, requests, given.clients, given.seconds)
    empty = under_load([sys.executable, "-c", EMPTY_SERVER], requests, given.clients, min(given.seconds, 10))
    rates.append(predict_rate(run, inputs))

    waits, rate = served.waits, served.predictions / served.seconds
    print(f"{hardware()}; {given.clients} clients, {given.seconds:g} s, {given.per_request} in each request")
    print(f"Requests: {len(waits):,}, of which {served.failures} failed")
    print(f"Latency: median {statistics.median(waits):.3f} s, 99th percentile {waits[len(waits) * 99 // 100]:.3f} s")
    print(f"Slowest /health: {max(seconds for _, seconds in served.watched):.3f} s")
    print(f"Memory in MB, every {given.seconds / 12:.2g} s: {' '.join(f'{size:.0f}' for size, _ in served.watched)}")
    print(f"Predictions a second: serve {rate:,.1f}; predict {rates[0]:,.1f} before and {rates[1]:,.1f} after")
    print(f"Ratio to predict: {rate / statistics.fmean(rates):.2f}")
    own, least = (each.cpu_seconds / len(each.waits) for each in (served, empty))
    by_clock = len(waits) / served.seconds / (len(empty.waits) / empty.seconds)
    print(f"CPU time for a request: serve {1000 * own:.2f} ms; an empty route {1000 * least:.2f} ms")
    print(f"Ratio to the empty route: {least / own:.2f} by CPU time, {by_clock:.2f} by requests a second")


if __name__ == "__main__":
    main()
