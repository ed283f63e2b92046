"""What the example scripts of exports share. `export` copies into each script the code that it reaches."""

import argparse
import importlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from farshore import targets
from farshore.errors import UsageError
from farshore.settings import Settings

MODEL = Path(__file__).with_name("model.onnx")
READABLE = "readable"
Read = Callable[[str, dict], list]
Prepare = Callable[[list, dict], dict[str, np.ndarray]]


def answer(output: np.ndarray, metadata: dict) -> dict:
    """A script gets the function of its run's target in the place of this one."""
    return targets.find(metadata["target_type"]).answer(output, metadata)


def as_unicode(data: bytes) -> str | None:
    """None unless the bytes are UTF-8, UTF-16 or UTF-32."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return None


def require(module: str, extra: str) -> Any:
    return importlib.import_module(module)


def reading(settings: Settings) -> dict[str, Any]:
    """The settings that bear on how files become samples, for `preprocessing.reading`."""
    names = {"encoding", "text_column", "id_column", "label_column", "domain_column", "ignore_columns", "window"}
    return {"reading": settings.model_dump(mode="json", include={*names, "stride", "group_column", "recording_column"})}


def groups(about: dict) -> list[dict]:
    """What each group of models needs to know. The models of a group share their inputs."""
    return [about, *about.get("others", ())]


def start(description: str | None) -> tuple[Any, dict, dict, list[str]]:
    """The session, the graph's metadata, its `preprocessing`, and the arguments."""
    import onnxruntime

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--encoding", help="of text files that are not Unicode, such as cp1252")
    given, session = parser.parse_args(), onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    about["reading"]["encoding"] = given.encoding or about["reading"]["encoding"]
    return session, metadata, about, given.inputs


def batches(
    argument: str, about: dict, read: Read, prepare: Prepare, size: int, readable: Callable | None
) -> Iterator[dict[str, np.ndarray]]:
    """The graph's inputs, for all of its models."""
    abouts = [own | {"reading": about["reading"]} for own in groups(about)]
    samples = [read(argument, own) for own in abouts]
    for first in range(0, len(samples[0]), size):
        parts = [(each[first : first + size], own) for each, own in zip(samples, abouts, strict=True)]
        feeds = {name + own.get("suffix", ""): each for some, own in parts for name, each in prepare(some, own).items()}
        if readable:
            feeds[READABLE] = np.array([readable(some, own) for some, own in parts], np.float32).T
        yield feeds


def main(
    description: str | None, read: Read, prepare: Prepare, size: int = 1, readable: Callable | None = None
) -> None:
    """Print a line of JSON for each sample. `size` samples form a batch."""
    session, metadata, about, arguments = start(description)
    judged = any(node.name == READABLE for node in session.get_overridable_initializers())
    for argument in arguments:
        try:
            for feeds in batches(argument, about, read, prepare, size, readable if judged else None):
                for output in session.run(None, feeds)[0]:
                    print(json.dumps(answer(output, metadata)))
        except (UsageError, ImportError) as error:
            advice = " Install it, since this input needs it." if isinstance(error, ImportError) else ""
            print(f"{argument[:200]}: {error}{advice}", file=sys.stderr)
            sys.exit(2)
