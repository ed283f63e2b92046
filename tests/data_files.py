"""Small files for the tests of the readers."""

import zlib

import numpy as np
from PIL import Image

from farshore.data.read import read_index
from farshore.settings import Settings


def make(root, *names):
    """Files whose content depends on their name alone; a name that ends in a slash is an empty folder."""
    for name in names:
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(zlib.crc32(name.encode("utf-8", "replace")))
        if path.suffix.lower() in (".png", ".jpg"):
            Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).save(path)
        elif path.suffix == ".npy":
            np.save(path, random.normal(size=(5, 3)))
        elif not name.endswith("/"):
            path.write_text(f"the words of {name}", encoding="utf-8")
    return root


def tree(root, domains=("a", "b"), classes=("cat", "dog"), count=2, ending="png"):
    return make(root, *(f"{d}/{c}/{i}.{ending}" for d in domains for c in classes for i in range(count)))


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(encoding))
    return path


def read(data, **settings):
    return read_index(data, Settings(**settings))


def column(index, name):
    return (index.meta if name in index.meta else index.inputs)[name].tolist()


def counts(index, *columns):
    return index.meta.groupby(list(columns) if len(columns) > 1 else columns[0]).size().to_dict()


def fatal(index):
    """The names of the unreadable samples, each of which must be a row."""
    names = [problem.where for problem in index.problems if problem.fatal]
    assert set(names) <= set(index.meta["name"])
    return names
