"""Peak memory of check, train and predict on generated data, and on several times as much.

Half of the data is labeled and half is tested; `predict` takes all of it.

- classes: a table of 32 numbers with 4 rows of each class in each domain; the default `auto`
- classes-mlp: the same table; one epoch of the MLP
- rows: a table of 20 numbers and 4 categories; one epoch of the MLP
- images: 32 pixels a side; one epoch of `convnet`
"""

import sys
import tempfile
from pathlib import Path

from common import FARSHORE, hardware, measure, parser


def write_classes(path: Path, count: int) -> None:
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    labels = np.arange(count).repeat(8)
    values = random.normal(size=(count, 32))[labels] + random.normal(0, 0.5, (len(labels), 32))
    table = pd.DataFrame(values.round(3)).add_prefix("x")
    table.assign(domain=np.resize(["a", "b"], len(labels)), label=[f"c{n}" for n in labels]).to_csv(path, index=False)


def write_rows(path: Path, count: int) -> None:
    import numpy as np
    import pyarrow
    from pyarrow import csv

    random = np.random.default_rng(0)
    columns = {f"x{number}": random.normal(size=count).round(4) for number in range(20)}
    columns |= {f"c{number}": random.choice(list("pqrstuvw"), count) for number in range(4)}
    label = np.where(columns["x0"] * columns["x1"] + columns["x2"] > 0, "yes", "no")
    csv.write_csv(pyarrow.table({"domain": random.choice(["a", "b"], count), "label": label, **columns}), path)


def write_images(folder: Path, count: int) -> None:
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    patterns = random.integers(0, 160, (10, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    for number in range(count):
        label, domain = number // 2 % 10, "ab"[number % 2]
        (place := folder / domain / f"class{label}").mkdir(parents=True, exist_ok=True)
        pixels = patterns[label] + random.integers(0, 64, (32, 32, 3)) + 30 * (number % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(place / f"{number}.jpg")


KINDS = {
    "classes": (write_classes, (2_500, 10_000), ".csv", []),
    "classes-mlp": (write_classes, (10_000,), ".csv", ["--method", "erm", "--epochs", 1]),
    "rows": (write_rows, (50_000, 500_000), ".csv", ["--epochs", 1]),
    "images": (write_images, (1_000, 10_000), "", ["--backbone", "convnet", "--method", "erm", "--epochs", 1]),
}

if __name__ == "__main__" and sys.argv[1:2] == ["write"]:  # In a process of its own, so that its memory is not counted.
    KINDS[sys.argv[2]][0](Path(sys.argv[3]), int(sys.argv[4]))
elif __name__ == "__main__":
    options = parser(__doc__, data=False)
    options.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    print(hardware())
    for kind in options.parse_args().only:
        _, counts, suffix, flags = KINDS[kind]
        for count in counts:
            with tempfile.TemporaryDirectory() as folder:
                data, run = Path(folder) / f"data{suffix}", Path(folder) / "run"
                measure(sys.executable, __file__, "write", kind, data, count)
                for words in (
                    ["check", data],
                    ["train", data, "--labeled", "a", *flags, "--out", run],
                    ["predict", run, data, "--out", Path(folder) / "predictions.csv"],
                ):
                    result = measure(*FARSHORE, *words)
                    print(f"{count:,} {kind}, {words[0]}: {result.peak_gb:.2f} GB, {result.seconds:.0f} s", flush=True)
