import gc
import logging
import os
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["HF_HUB_OFFLINE"] = "1"

import pytest

from farshore.console import log
from farshore.testing import toys

gc.set_threshold(50_000, 20, 20)  # Each full collection walks all of PyTorch's and transformers' objects.


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["FARSHORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """`toy(modality)`: the keywords of a quick `farshore.train` on data that must not be changed."""
    made = {}

    def keywords(modality):
        if modality not in made:
            folder = tmp_path_factory.mktemp(modality)
            made[modality] = {"data": toys.write_data(modality, folder / "data")}
            if modality in ("image", "text"):
                made[modality]["backbone"] = toys.write_backbone(modality, folder / "backbone")
            if modality in ("image", "segmentation"):
                made[modality] = {"image_size": 24, "backbone": "convnet"} | made[modality]
        return {"labeled": "a", "epochs": 3, "batch_size": 8, "report": False} | made[modality]

    return keywords


@pytest.fixture
def said():
    """The notes and warnings of the test so far."""
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    log.addHandler(handler)
    yield lines
    log.removeHandler(handler)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the research data sets are not beside the checkout")
    return folder
