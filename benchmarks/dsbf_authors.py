"""Runs the authors' own DSBF in the setting of `papers.py`'s `dsbf-short`, on a CPU. It takes 40 minutes of a core.

    git clone https://github.com/junkunyuan/DSBF CODE
    python benchmarks/dsbf_authors.py DATA CODE

Their trainer, loaders, augmentation and splits run as they are. What is replaced here lets them run at another image
size, for other epochs, and on today's libraries. The test domain is scored after each epoch, and decides nothing.
"""

import contextlib
import io
import random
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import timm
import torch
import torchvision
from common import hardware, parser
from papers_plan import PACS, PACS_TASKS
from PIL import Image

from farshore.features.reader import channels_last, to_device
from farshore.machine import has_bfloat16, keep_freed_memory

SIZE, EPOCHS, BATCH = 112, 5, 64


class Backbone(torch.nn.Module):
    """Their ResNet-18 pools 7 x 7 positions, which suits only their size. This one has the same weights."""

    in_features = 512

    def __init__(self, **_: object) -> None:
        super().__init__()
        self.net = to_device(timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=0), torch.device("cpu"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The small aligned batches never update the backbone, so their gradients are not computed."""
        learns = torch.is_grad_enabled() and len(x) == BATCH
        with torch.set_grad_enabled(learns), torch.autocast("cpu", torch.bfloat16, has_bfloat16()):
            return self.net(channels_last(x)).float()


def import_trainer(code: Path, data: Path) -> type:
    sys.path.insert(0, str(code))
    sys.modules["tensorboardX"] = mock.MagicMock()
    torchvision.models.resnet.model_urls, np.str = {}, str
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self: self
    torch.utils.data.dataloader._BaseDataLoaderIter.next = lambda self: next(self)
    import main
    from dataset import config, datasets, transforms

    main.resnet18 = Backbone
    datasets.load_img = cache(lambda path: Image.open(data / path.replace("PACS", "pacs")).convert("RGB"))
    config.pacs["data_list_dir"] = str(code / config.pacs["data_list_dir"])
    config.pacs["transforms"] = [transforms.dg_train_transformer(SIZE), transforms.dg_test_transformer(SIZE)]
    return main.Trainer


def carry_out(trainer_type: type, task: str, seed: int, folder: str) -> list[float]:
    """The test domain's accuracy after stage 1, and after each epoch of stage 2."""
    from dataset.config import pacs
    from factory import Factory

    labeled, test, unlabeled = ([PACS.index(name) for name in part.split(",")] for part in task.split(":"))
    theirs = {"net": "resnet18", "d_name": "pacs", "pseudo": 1, "att": 1, "lr": 0.01, "lambda_": 1, "gamma": 1}
    batches = {"bs": BATCH, "align_bs": 4, "num_selected_classes": 4, "choose_num": 3, "workers": 0}
    roles = {"label": labeled[0], "t_da_i": test[0], "unlabel": unlabeled, "config": pacs}
    files = {"out_file": io.StringIO(), "output_dir": folder, "model_reuse": 1}
    given = SimpleNamespace(**theirs, **batches, **roles, **files, max_epoch=EPOCHS)
    for seeded in torch.manual_seed, np.random.seed, random.seed:
        seeded(seed)
    given.loaders = Factory().UnLabelDgFac(given)
    trainer = trainer_type(given, "cpu")
    # Their stage 1 lasts 1.5 times `max_epoch`, and keeps weights only once it has validated.
    given.max_epoch, given.step = (EPOCHS + 0.5) / 1.5, EPOCHS * len(given.loaders["source_label_train"]) - 1
    trainer.pre_train()
    given.max_epoch, given.step = EPOCHS, sys.maxsize
    trainer.accs, trainer.max_netF, trainer.max_netB, trainer.max_netC = ["none"], None, None, None
    trainer.train()
    lines = given.out_file.getvalue().splitlines()
    return [float(line.rpartition(" ")[2]) for line in lines if line.startswith(("target:", "test;"))]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("code", type=Path, help="a copy of the authors' repository")
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    keep_freed_memory()
    trainer_type = import_trainer(given.code, given.data)
    print(hardware())
    for task in PACS_TASKS:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
            first, *second = carry_out(trainer_type, task, given.seed, folder)
        print(f"{task}: {first:.1f} after stage 1, {second[-1]:.1f} at the end, {max(second):.1f} by an oracle")


if __name__ == "__main__":
    main()
