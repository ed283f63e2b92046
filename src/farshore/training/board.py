"""The run's log in TensorBoard, as it grows."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from farshore.errors import UsageError
from farshore.settings import Settings


def check_board(settings: Settings) -> None:
    if settings.tensorboard and importlib.util.find_spec("tensorboard") is None:
        raise UsageError("--tensorboard needs TensorBoard. Run: pip install tensorboard")


class TensorBoardLogger:
    """Mirrors the log. A resumed run writes it anew, so that no step is there twice."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self._writer: Any = None
        self._written = 0

    def write(self, records: Sequence[dict[str, Any]]) -> None:
        """`records` is the whole log so far."""
        if not self.settings.tensorboard:
            return
        if self._writer is None:
            from torch.utils.tensorboard import SummaryWriter

            for earlier in self.folder.glob("events.out.tfevents.*"):
                earlier.unlink()
            self._writer = SummaryWriter(str(self.folder.resolve()))
        for record in records[self._written :]:
            for tag, value in self._scalars(record).items():
                self._writer.add_scalar(tag, value, record["step"])
            if record["event"] in ("stage", "mark"):
                self._writer.add_text("stages", record.get("label", record["stage"]), record["step"])
        self._written = len(records)
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _scalars(self, record: dict[str, Any]) -> dict[str, float]:
        if record["event"] not in ("progress", "validation"):
            return {}
        scalars = {f"train/{name}": value for name, value in (record["train"] | {"lr": record["lr"]}).items()}
        if record["event"] == "validation":
            scalars |= {f"validation/{self.settings.metric}": record["score"], "validation/loss": record["loss"]}
        return scalars
