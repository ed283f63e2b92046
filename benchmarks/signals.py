"""Time series and audio: one labeled person, all others tested, balanced accuracy.

`auto` gives each data set's score without and with `--adapt auto`. `methods` pairs `erm` with `mad` and with `dsbf`
on the 1D network.
"""

import json
import tempfile
from pathlib import Path
from statistics import mean

from common import FARSHORE, hardware, measure, parser

DATA = {
    "activity": ("activity.parquet", "--recording-column", "recording", "--window", "128"),
    "emg": ("emg", "--modality", "series", "--group-regex", r"(.*/take\d+)_"),
    "spoken-digits": ("spoken-digits",),
}
PEOPLE = {
    "activity": [f"person{number}" for number in range(1, 9)],
    "emg": [f"person{number}" for number in range(6)],
    "spoken-digits": ["george", "jackson", "lucas", "nicolas", "theo", "yweweler"],
}
QUIET = ("--metric", "balanced-accuracy", "--no-report", "--json")


def auto(data: Path, name: str, people: list[str], seed: int, out: Path) -> None:
    path, *flags = DATA[name]
    scores = []
    for person in people:
        run = out / f"{name}-{person}"
        trained = measure(
            *FARSHORE, "train", data / path, *flags, *QUIET, "--labeled", person, "--seed", seed, "--out", run
        )
        adapted = measure(*FARSHORE, "evaluate", run, "--adapt", "auto", "--json")
        scores.append([100 * json.loads(each.output)["test_mean"] for each in (trained, adapted)])
        print(
            f"{name}, {person}: {scores[-1][0]:.1f}, adapted {scores[-1][1]:.1f}, {trained.seconds:.0f} s", flush=True
        )
    print("{}: {:.1f}, adapted {:.1f}".format(name, *map(mean, zip(*scores, strict=True))))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=DATA, default=list(DATA))
    arguments.add_argument("--people", type=int, help="label only the first so many people")
    arguments.add_argument("--seed", type=int, default=0)
    given = arguments.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as out:
        for name in given.sets:
            auto(given.data, name, PEOPLE[name][: given.people], given.seed, Path(out))


if __name__ == "__main__":
    main()
