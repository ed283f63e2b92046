"""The tables and the plot of `papers.py`, from its results alone."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from farshore.study.recipe import load_recipe
from farshore.study.summary import t_interval

_PAIR = ["data", "task", "seed"]


def _markdown(rows: Iterable[dict]) -> str:
    table = pd.DataFrame(rows).map(lambda cell: f"{cell:.1f}" if isinstance(cell, float) else str(cell))
    lines = [table.columns, ["---"] * table.shape[1], *table.replace("nan", "").to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _gain(differences: pd.Series) -> str:
    """The mean of paired differences, with its 95% interval."""
    interval = t_interval(list(differences))
    return f"{differences.mean():+.1f}" + (f" ± {(interval[1] - interval[0]) / 2:.1f}" if interval else "")


def _beside_erm(runs: pd.DataFrame) -> pd.DataFrame:
    """The other methods' runs, each with the score and the cost of `erm` on the same data, task and seed."""
    erm = runs.loc[runs["method"] == "erm", [*_PAIR, "score", "cpu_seconds"]]
    paired = runs[runs["method"] != "erm"].merge(erm, on=_PAIR, suffixes=("", "_erm"))
    return paired.assign(gain=paired["score"] - paired["score_erm"])


def _paired_row(pairs: pd.DataFrame) -> dict:
    return {"pairs": len(pairs), "`erm`": pairs["score_erm"].mean(), "gain": _gain(pairs["gain"])}


def _published(recipe: str, method: str, column: str) -> float:
    published = load_recipe(recipe).published
    return float(published.scores[method][published.columns.index(column.replace("_painting", ""))])


def _task_name(task: str) -> str:
    return " to ".join(task.split(":")[:2]).replace("_painting", "")


def _checkpoint_scores(run: pd.Series) -> dict[str, float]:
    checkpoints = pd.DataFrame(run["checkpoints"]).set_index("step")
    first, second = (checkpoints.loc[checkpoints["stage"] == stage, "test"] for stage in ("train", "filter"))
    if run["method"] == "dsbf":
        return {"`dsbf` after stage 1": first.iloc[-1], "`dsbf`": run["score"], "`dsbf`, oracle": second.max()}
    kept = first[int(run["kept_step"])]
    return {"`erm`": kept, "`erm`, last": first.iloc[-1], "`erm`, oracle": first.max(), "`adabn`": run["score"]}


def dsbf_on_pacs(runs: pd.DataFrame) -> str:
    cells = [
        (name, run["task"], score)
        for _, run in runs.sort_values("method", kind="stable").iterrows()
        for name, score in _checkpoint_scores(run).items()
    ]
    for method in "erm", "dsbf":
        for task in runs["task"].unique():
            cells.append(
                (f"`{method}`, published", task, _published("dsbf-pacs", method, ">".join(task.split(":")[:2])))
            )
    table = pd.DataFrame(cells, columns=["row", "task", "score"]).pivot_table("score", "row", "task", sort=False)
    table = table[runs["task"].unique()].rename(columns=_task_name)
    table["mean"] = table.mean(axis=1, skipna=False)
    return _markdown(table.rename_axis("").reset_index().to_dict("records"))


def dsbf_defaults(runs: pd.DataFrame) -> str:
    runs = runs.assign(data=[" ".join([run.data, *map(str, run.settings.values())]) for run in runs.itertuples()])
    groups = _beside_erm(runs).groupby(["data", "method"], sort=False)
    return _markdown(
        {"data": f"`{data}`", "method": f"`{method}`", **_paired_row(pairs), "worst": f"{pairs['gain'].min():+.1f}"}
        for (data, method), pairs in groups
    )


def shortcuts(runs: pd.DataFrame) -> str:
    paired, rows = _beside_erm(runs), []
    paired[["cue", "strength"]] = paired["data"].str.split("=", expand=True)
    for cue, pairs in [*paired.groupby("cue", sort=False), ("all", paired)]:
        row = {"cue": cue, "seeds": pairs["seed"].nunique()}
        for strength, each in pairs.groupby("strength"):
            row[f"strength {strength}"] = f"{each['score_erm'].mean():.1f}; {_gain(each['gain'])}"
        # The strengths of one seed share their split and initial weights, so they count as one pair.
        planted = pairs[pairs["strength"] != "0"].groupby(["cue", "seed"])["gain"].mean()
        rows.append(row | {"all above 0": _gain(planted)})
    return _markdown(rows)


def methods(runs: pd.DataFrame) -> str:
    groups = sorted(_beside_erm(runs).groupby("method"), key=lambda group: -group[1]["gain"].mean())
    return _markdown(
        {
            "method": f"`{method}`",
            **_paired_row(pairs),
            "cost": pairs["cpu_seconds"].sum() / pairs["cpu_seconds_erm"].sum(),
        }
        for method, pairs in groups
    )


def mad_on_pacs(runs: pd.DataFrame) -> str:
    rows = []
    for method, own in runs.groupby("method", sort=False):
        ours = own.groupby(own["task"].str.partition(":")[0])["score"].mean()
        published = pd.Series({source: _published("mad-pacs", method, source) for source in ours.index})
        for name, scores in (f"`{method}`", ours), (f"`{method}`, published", published):
            rows.append({"": name, **scores, "mean": scores.mean()})
    return _markdown(rows)


def by_epochs(runs: pd.DataFrame) -> str:
    return _markdown({"epochs": run.settings["epochs"], **run.test, "mean": run.score} for run in runs.itertuples())


TABLES = {
    "dsbf-short": dsbf_on_pacs,
    "dsbf-full": dsbf_on_pacs,
    "dsbf-defaults": dsbf_defaults,
    "shortcuts": shortcuts,
    "methods": methods,
    "methods-all-labeled": methods,
    "mad-pacs": mad_on_pacs,
    "acvc-epochs": by_epochs,
}


def table(experiment: str, records: list[dict]) -> str:
    runs = pd.DataFrame(records)
    runs["score"] = [float(np.mean(list(scores.values()))) for scores in runs["test"]]
    return TABLES[experiment](runs) if len(runs) > 1 or "checkpoints" in runs else ""


def plot_stages(records: list[dict], path: Path) -> None:
    """For each task, the longest run of DSBF through both of its stages."""
    curves = [each for each in records if each["method"] == "dsbf" and "checkpoints" in each and not each["seed"]]
    longest = {
        each["task"]: each["checkpoints"] for each in sorted(curves, key=lambda each: each["settings"]["epochs"])
    }
    if not longest:
        return
    figure = Figure((2.4 * len(longest) + 0.6, 2.8), layout="constrained")
    panels = figure.subplots(1, len(longest), sharey=True, squeeze=False)[0]
    for panel, (task, checkpoints) in zip(panels, longest.items(), strict=True):
        epochs = range(1, len(checkpoints["stage"]) + 1)
        panel.axvspan(checkpoints["stage"].count("train"), epochs[-1], color="0.93", label="stage 2")
        panel.plot(epochs, checkpoints["validation"], "--", color="0.4", label="labeled domain")
        panel.plot(epochs, checkpoints["test"], color="#0072b2", marker=".", label="test domain")
        panel.set(title=_task_name(task), xlabel="epoch", ylim=(0, 100))
    panels[0].set_ylabel("accuracy, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)
