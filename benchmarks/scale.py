"""Time and peak memory of check, train and predict on generated data, and on ten times as much.

Images are 32 px, and ResNet-18 trains whole on them; the table has 20 numeric and 4 categorical columns. Each
trains for one epoch on the labeled half of the data, and tests on the other half.
"""

import sys
import tempfile
from pathlib import Path

from common import FARSHORE, hardware, measure, parser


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


def write_table(path: Path, count: int) -> None:
    import numpy as np
    import pyarrow
    from pyarrow import csv

    random = np.random.default_rng(0)
    columns = {f"x{number}": random.normal(size=count).round(4) for number in range(20)}
    columns |= {f"c{number}": random.choice(list("pqrstuvw"), count) for number in range(4)}
    label = np.where(columns["x0"] * columns["x1"] + columns["x2"] > 0, "yes", "no")
    csv.write_csv(pyarrow.table({"domain": random.choice(["a", "b"], count), "label": label, **columns}), path)


KINDS = {
    "images": (100_000, "", ["--method", "erm", "--backbone", "resnet18.a1_in1k", "--tune", "all", "--image-size", 32]),
    "table": (1_000_000, ".csv", []),
}

if __name__ == "__main__" and sys.argv[1:2] == ["write"]:  # In a process of its own, so that its memory is not counted.
    {"images": write_images, "table": write_table}[sys.argv[2]](Path(sys.argv[3]), int(sys.argv[4]))
elif __name__ == "__main__":
    options = parser(__doc__, data=False)
    options.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    print(hardware())
    for kind in options.parse_args().only:
        most, suffix, flags = KINDS[kind]
        for count in (most // 10, most):
            with tempfile.TemporaryDirectory() as folder:
                data, run = Path(folder) / f"data{suffix}", Path(folder) / "run"
                measure(sys.executable, __file__, "write", kind, data, count)
                for words in (
                    ["check", data],
                    ["train", data, "--labeled", "a", "--epochs", 1, *flags, "--out", run],
                    ["predict", run, data, "--out", Path(folder) / "predictions.csv"],
                ):
                    result = measure(*FARSHORE, *words)
                    print(f"{kind} {count:,} {words[0]}: {result.seconds:.0f} s, {result.peak_gb:.2f} GB", flush=True)
