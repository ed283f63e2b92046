"""Drawings for numbers and for tags."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from farshore.report.charts import COLOURS, GREY, INK, add_legend, new_axes
from farshore.report.words import short

_BAND = "#e3eef6"
_ACROSS, _PANEL = 3, 0.86
"""The side of a small chart, as a share of its place in the grid."""


def against_truth(figure: Any, true: Sequence[float], predicted: Sequence[float], radius: float | None) -> None:
    axes, ends = new_axes(figure, 3.2), np.array([min(*true, *predicted), max(*true, *predicted)])
    ends = ends + np.array([-1, 1]) * (0.04 * np.ptp(ends) or 1)
    if radius is not None:
        axes.fill_between(ends, ends - radius, ends + radius, color=_BAND, linewidth=0)
    axes.plot(ends, ends, color=GREY, linewidth=1)
    axes.plot(true, predicted, "o", markersize=3.5, markeredgewidth=0, alpha=0.7)
    axes.set(xlim=ends, ylim=ends, xlabel="true", ylabel="predicted")
    axes.locator_params(nbins=5)


def boxes(figure: Any, quantiles: Mapping[str, Sequence[float]], radius: float | None) -> None:
    """Each from five quantiles. The band is the interval."""
    axes = new_axes(figure, 0.9 + 0.3 * len(quantiles))
    if radius is not None:
        axes.axvspan(-radius, radius, color=_BAND, linewidth=0, zorder=0)
    axes.axvline(0, color=GREY, linewidth=1)
    for row, (lowest, low, median, high, highest) in enumerate(quantiles.values()):
        axes.plot([lowest, highest], [row, row], "|-", color=INK, linewidth=1)
        axes.barh(row, high - low, 0.55, low, color="#5aa9d8", zorder=3)
        axes.plot([median, median], [row - 0.27, row + 0.27], color=INK, linewidth=1.5, zorder=4)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(quantiles)), [short(name, 22) for name in quantiles])
    axes.set(ylim=(len(quantiles) - 0.5, -0.5), xlabel="residual, in the label's units")
    axes.locator_params(axis="x", nbins=5)


def roc_grid(figure: Any, curves: Mapping[str, Mapping[str, Any]], domains: Sequence[str], muted: str) -> None:
    """A small chart for each tag, with a line for each domain. They share one pair of axes, which draws faster."""
    across = min(len(curves), _ACROSS) if len(curves) > 1 else 2
    down = -(-len(curves) // across)
    axes = new_axes(figure, 4.2 / across * 1.15 * down)
    colours = dict(zip((name for name in domains if name != muted), COLOURS, strict=False)) | {muted: GREY}
    handles = {}
    for number, (tag, by_domain) in enumerate(curves.items()):
        left, bottom = number % across, -1.15 * (number // across)
        right, top = left + _PANEL, bottom + _PANEL
        frame = [left, right, right, left, left, right], [bottom, bottom, top, top, bottom, top]
        axes.plot(*frame, color="#d3dae0", linewidth=0.8)
        axes.text(left, top + 0.05, short(tag, 54 // across), size=8)
        for domain, rates in by_domain.items():
            x, y = _PANEL * np.array(rates)
            (handles[domain],) = axes.plot(left + x, bottom + y, color=colours[domain], linewidth=1.2)
    axes.set(xlim=(-0.03, across - 0.08), ylim=(-1.15 * (down - 1) - 0.05, 1.08))
    axes.set_axis_off()
    add_legend(figure, list(handles.values()), list(handles))


def reliability(figure: Any, curves: Mapping[str, Mapping[str, Sequence[float]]], muted: str) -> None:
    axes, handles = new_axes(figure, 3.2), []
    axes.plot([0, 100], [0, 100], ":", color=GREY, linewidth=1)
    for (name, curve), colour in zip(curves.items(), COLOURS, strict=False):
        (x, y), ink = 100 * np.array([curve["confidence"], curve["right"]]), GREY if name == muted else colour
        handles += axes.plot(x, y, color=ink, linewidth=1.2)
        axes.scatter(x, y, 8 + 120 * np.array(curve["count"]) / sum(curve["count"]), ink, zorder=3)
    axes.set(xlim=(-2, 104), ylim=(-2, 104), xlabel="stated probability, %", ylabel="right, %")
    add_legend(figure, handles, list(curves))
