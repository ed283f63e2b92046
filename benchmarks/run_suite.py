"""Trains `auto` on every task of `tasks.py`, and prints the measures that are asked for.

Runs, and all that their models answer, stay in --out. So a stopped benchmark goes on where it was, and with --stored
a changed rule is tried in seconds.
"""

import importlib
import pkgutil
from pathlib import Path

import suite
from common import hardware, parser, quiet
from suite import records
from tasks import TASKS

MEASURES = sorted({module.name for module in pkgutil.iter_modules(suite.__path__)} - {"averages", "records"})


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--out", type=Path, default=Path("runs/suite"))
    options.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS), metavar="TASK")
    options.add_argument("--measure", nargs="*", choices=MEASURES, default=MEASURES)
    options.add_argument("--stored", action="store_true", help="train nothing, and use the runs that are in --out")
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    tasks = [TASKS[name] for name in given.only]
    quiet()
    print(hardware())
    for file in () if given.stored else records.train_missing(tasks, given.data, given.out, seed=given.seed):
        print(f"Trained {file.with_suffix('')}", flush=True)
    stored = list(records.load(tasks, given.out)) if given.measure else []
    for name in given.measure:
        print(f"\n## {name}")
        importlib.import_module(f"suite.{name}").report(stored, given.data)


if __name__ == "__main__":
    main()
