import gc
import ipaddress
import os
import socket
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, PLUGIN, ROWS, RunPath, with_flags
from farshore.cli.output import working
from farshore.cli.predict import Coverage
from farshore.console import log
from farshore.errors import UsageError, require
from farshore.serving.limits import DEFAULT_MEGABYTES


@with_flags(DEVICE, PLUGIN, [flag for flag in ROWS if flag.name != "skip_bad"])
def serve(
    run: RunPath,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8000,
    max_body: Annotated[
        float, typer.Option(min=0.001, metavar="MB", help="Larger requests are refused.")
    ] = DEFAULT_MEGABYTES,
    coverage: Coverage = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which requests may come, as through a proxy.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A site whose pages may call the server.")
    ] = None,
    **flags: Any,
) -> None:
    """Answer POST /predict, GET /health and GET /metrics over HTTP, until stopped. /docs describes them.

    \b
    farshore serve runs/photo
    curl -F files=@cat.jpg http://127.0.0.1:8000/predict
    """
    for name in ("fastapi", "prometheus_client", "python_multipart", "uvicorn"):
        require(name, "serve")
    if strange := [url for url in allow_origin or () if url != "*" and "://" not in url]:
        raise UsageError(f"--allow-origin {strange[0]} has no scheme. Write it as https://{strange[0]}.")
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        on_loopback = ipaddress.ip_address(address).is_loopback
        with working():
            from farshore.serving.app import make_app
            from farshore.serving.server import run_server
            from farshore.serving.service import Service

            loaded, given = open_run(run, flags)
            hosts = [host, *(allow_host or ())] if on_loopback or allow_host else None
            service = Service(loaded._opened, max_body, coverage, **given)
            app = make_app(service, hosts, allow_origin or ())
        for sentence in service.about.get("guarantees", ()):
            log.info("%s", sentence)
        if not on_loopback:
            log.warning("Anyone who can reach this machine can use the model: there is no password or encryption.")
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        print(f"Serving {run} at {url}, for bodies up to {max_body:g} MB. See {url}/docs", flush=True)
        gc.freeze()
        gc.set_threshold(10_000)  # The command line's threshold suits imports, but would let garbage pile up here.
        with working():
            run_server(app, listener)


def _listening(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a port in use is refused at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise UsageError(f"Cannot listen on {host}:{port}: {why}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer's body waits 40 ms for an ACK.
    return listener
