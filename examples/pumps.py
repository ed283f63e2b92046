"""Made-up readings of pumps, for the walk-throughs.

`python pumps.py` writes the tables. `python pumps.py FILE.csv` fills in a file from `farshore suggest`.
"""

import sys

import numpy as np
import pandas as pd

SENSORS = ["pressure", "flow", "vibration", "temperature", "current", "noise"]
STATES = {"healthy": [0, 0, 0, 0, 0, 0], "worn": [0, -1, 3, 2, 2, 2], "leaking": [-3, -3, 1, 0, -1, 1]}
OFFSETS = {"north": 0, "south": [0.5, 0, -1, 0, 0.5, -0.5], "harbour": [3, 2, 4, 3, -2, 3]}


def pumps(plant, count, seed):
    random = np.random.default_rng(seed)
    labels = random.choice(list(STATES), count)
    readings = 20 + np.array([STATES[label] for label in labels]) + random.normal(size=(count, 6)) + OFFSETS[plant]
    return pd.DataFrame(readings.round(2), columns=SENSORS).assign(label=labels, domain=plant)


def main(arguments):
    harbour = pumps("harbour", 400, 2)
    if arguments:
        table = pd.read_csv(arguments[0])
        lines = table["input"].str.rpartition(":")[2].astype(int)
        table.assign(label=harbour["label"].to_numpy()[lines - 2]).to_csv(arguments[0], index=False)
        return
    pd.concat([pumps("north", 600, 0), pumps("south", 300, 1)]).to_csv("pumps.csv", index=False)
    pumps("north", 300, 3).to_csv("held_out.csv", index=False)
    harbour[SENSORS].to_csv("harbour.csv", index=False)


if __name__ == "__main__":
    main(sys.argv[1:])
