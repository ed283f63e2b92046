"""What the benchmarks share: their arguments, the machine's description and a clock."""

import argparse
import logging
import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

FARSHORE = [sys.executable, "-m", "farshore"]


def parser(about: str | None, data: bool = True) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    if data:
        found.add_argument("data", type=Path, help="the folder that holds pacs/ and the other data sets")
    return found


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    name = names[0].partition(":")[2].strip() if names else platform.processor()
    return f"{name}, {os.cpu_count()} cores, PyTorch {version('torch')}"


def quiet() -> None:
    from farshore.console import log

    log.setLevel(logging.ERROR)


@dataclass
class Measured:
    seconds: float
    peak_gb: float
    output: str


def measure(*command: object, **environment: str) -> Measured:
    """Run a command in a process of its own."""
    started = time.perf_counter()
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    return Measured(time.perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output)


def link_sample(source: Path, target: Path, every: int) -> Path:
    """A tree of links to every nth file of another."""
    for path in sorted(path for path in source.rglob("*") if path.is_file())[::every]:
        link = target / path.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.resolve())
    return target
