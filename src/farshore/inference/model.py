"""A trained network with its preprocessing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from farshore import modalities
from farshore.console import progress
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.features.reader import Reader, to_device
from farshore.files import read_json
from farshore.machine import find_device, keep_freed_memory
from farshore.modalities.base import Modality
from farshore.models.network import Network
from farshore.nn.tensors import Samples
from farshore.storage.folder import RunFolder


@dataclass
class Model:
    modality: Modality
    net: Network
    device: torch.device
    temperature: float = 1.0
    """Logits are divided by it to give calibrated probabilities."""
    adapted: str | None = None
    """The test-time adaptation that made this copy."""
    reader: Reader = field(init=False)

    def __post_init__(self) -> None:
        keep_freed_memory()
        to_device(self.net, self.device).eval()
        self.reader = Reader(self.modality, self.net.backbone, self.device)

    @classmethod
    def load(cls, folder: RunFolder, device: str, module: nn.Module | None = None) -> "Model":
        settings, description = folder.read_config().settings, folder.read_network()
        modality = modalities.find(str(settings.modality))(settings, module)
        modality.classes = description["class_names"]
        net = Network.restore(modality.restore(folder.preprocess), description)
        try:
            net.load_state_dict(folder.read_weights())
        except RuntimeError as error:
            raise UsageError(f"The weights in {folder.path} do not fit its network: {error}") from None
        return cls(modality, net, find_device(device), read_json(folder.calibration)["temperature"])

    @property
    def classes(self) -> list[str]:
        return self.modality.classes

    @property
    def dense(self) -> bool:
        """Whether it labels pixels rather than samples."""
        return "one-label" not in self.modality.traits

    def logits(self, index: Index, title: str) -> Iterator[tuple[np.ndarray, Samples]]:
        """Uncalibrated logits in batches, in any order, with their positions."""
        with progress(title, len(index)) as advance:
            for rows, samples in self.reader.stream(index):
                with torch.no_grad():
                    logits = self.reader.logits(self.net, samples)
                yield rows, logits
                advance(len(rows))
