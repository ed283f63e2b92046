"""Means in which each task weighs the same, and constants that are scored with the task left out."""

from collections.abc import Callable, Hashable, Iterable

import pandas as pd


def task_mean(rows: pd.DataFrame, column: str) -> float:
    return float(rows.groupby("task")[column].mean().mean())


def with_task_left_out(
    choices: Iterable[Hashable], measure: Callable[[Hashable], pd.DataFrame], merit: Callable[[pd.DataFrame], float]
) -> tuple[pd.DataFrame, Hashable]:
    """Each task's rows under the choice that has most merit on all other tasks; and the best choice on all tasks."""
    measured = {choice: measure(choice) for choice in choices}

    def best(without: str | None) -> Hashable:
        return max(measured, key=lambda choice: merit(measured[choice][measured[choice]["task"] != without]))

    tasks = next(iter(measured.values()))["task"].unique()
    parts = [(rows := measured[best(task)])[rows["task"] == task] for task in tasks]
    return pd.concat(parts), best(None)
