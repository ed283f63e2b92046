"""Drawings on a matplotlib figure, one column of a paper wide, which also suits a phone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from farshore.report.scoring import Scoring
from farshore.report.words import short

COLOURS = (
    "#0f6ea8",
    "#e08a00",
    "#12966f",
    "#cc4b37",
    "#8d62b8",
    "#56b4e9",
    "#8a5a44",
    "#de77ae",
    "#9aa520",
    "#17242f",
)
INK, GREY = "#17242f", "#7d8b96"
_WIDTH = 4.2
_WIDE_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")


@cache
def style() -> dict[str, Any]:
    from matplotlib import font_manager, rcsetup

    installed = set(font_manager.get_font_names())
    return {
        "text.parse_math": False,
        "font.family": ["sans-serif", *(name for name in _WIDE_FONTS if name in installed)],
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
        "font.size": 9,
        "svg.fonttype": "none",
        "svg.hashsalt": "farshore",
        "savefig.dpi": 200,
        "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#8494a1",
        "axes.axisbelow": True,
        "grid.color": "#e6ebef",
        "legend.frameon": False,
        "legend.fontsize": 8.5,
        "legend.columnspacing": 1.2,
        "legend.handletextpad": 0.4,
    }


@dataclass
class Line:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    dashed: bool = False
    error: Sequence[float] | None = None
    reference: bool = False
    """Grey and dashed, without dots."""


def lines(
    figure: Any,
    series: Sequence[Line],
    labels: tuple[str, str],
    *,
    scale: float = 100,
    marks: Mapping[int, str] | None = None,
    kept: Sequence[tuple[float, float]] = (),
    ticks: Sequence[str] = (),
) -> None:
    """`labels` name the axes, `marks` are captioned steps, `kept` points get a ring, `ticks` name x = 0, 1, ..."""
    axes, handles, names = new_axes(figure, 2.7), [], [line.name for line in series]
    for line in series:
        y = scale * np.array(line.y, float)
        look = {"color": GREY} if line.reference else {"marker": "o" if len(line.x) <= 30 else "", "markersize": 3}
        handles += axes.plot(line.x, y, "--" if line.dashed or line.reference else "-", linewidth=1.5, **look)
        if line.error is not None:
            error = scale * np.array(line.error, float)
            axes.errorbar(line.x, y, error, fmt="none", color=handles[-1].get_color(), capsize=2, linewidth=0.8)
    if kept:
        x, y = np.array(kept).T
        handles += axes.plot(x, scale * y, "o", markersize=9, markerfacecolor="none", color=INK)
        names.append("weights kept")
    for step, text in (marks or {}).items():
        axes.axvline(step, color="#8494a1", linestyle=":", linewidth=1)
        place = {"xycoords": axes.get_xaxis_transform(), "xytext": (3, 0), "textcoords": "offset points"}
        axes.annotate(short(text, 26), (step, 0.03), **place, rotation=90, va="bottom", size=8, color="#566673")
    if scale == 100:
        axes.set_ylim(np.clip(axes.get_ylim(), -1, 101))
    axes.locator_params(axis="x", nbins=5, integer=True)
    if ticks:
        axes.set_xticks(range(len(ticks)), [short(tick, 14) for tick in ticks])
        _slant(axes, [short(tick, 14) for tick in ticks])
    axes.set(xlabel=short(labels[0], 50), ylabel=labels[1])
    axes.grid(axis="y")
    add_legend(figure, handles, names)


def bars(
    figure: Any,
    names: Sequence[str],
    scores: Sequence[float],
    intervals: Sequence[Sequence[float] | None],
    scoring: Scoring,
) -> None:
    axes, scale = new_axes(figure, 0.7 + 0.28 * len(names)), scoring.scale
    axes.barh(range(len(names)), scale * np.array(scores), 0.62, color="#5aa9d8")
    for row, (score, interval) in enumerate(zip(scores, intervals, strict=True)):
        if interval:
            axes.plot(scale * np.array(interval), [row, row], "|-", color=INK, linewidth=1)
        axes.text(1.02, row, scoring.show(score, ""), va="center", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(names)), [short(name, 26) for name in names])
    low, high = scoring.limits([*scores, *(end for interval in intervals for end in interval or ())])
    axes.set(xlim=(scale * low, scale * high), ylim=(len(names) - 0.5, -0.5), xlabel=scoring.label)
    axes.grid(axis="x")


def matrix(
    figure: Any, shares: np.ndarray, rows: Sequence[str], columns: Sequence[str], labels: tuple[str, str]
) -> None:
    """Fractions as shades and, where there is room, as percentages."""
    axes, size = new_axes(figure, min(1.3 + 0.36 * len(rows), 3.9)), 9 if max(shares.shape) <= 12 else 7
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    for row, column in np.argwhere(shares >= (0.005 if shares.shape[1] <= 12 else 0.095)):
        share = shares[row, column]
        ink = "white" if share > 0.55 else INK
        place = {"ha": "center", "va": "center", "in_layout": False}
        axes.text(column + 0.5, row + 0.5, f"{100 * share:.0f}", color=ink, size=size - 1, **place)
    axes.set_xticks(np.arange(len(columns)) + 0.5, [short(name, 14) for name in columns], size=size)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [short(name, 14) for name in rows], size=size)
    _slant(axes, [short(name, 14) for name in columns])
    axes.set(xlabel=labels[0], ylabel=labels[1], ylim=(len(rows), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def scatter(figure: Any, points: np.ndarray, labels: Sequence[str]) -> None:
    """The largest groups get colours; the others are grey, and so is the group without a name."""
    axes, members = new_axes(figure, 3.2), np.array(labels, object)
    names = sorted(name for name, _ in Counter(filter(None, labels)).most_common(len(COLOURS)))
    parts = [(name, members == name, colour) for name, colour in zip(names, COLOURS, strict=False)]
    parts += [("others", ~np.isin(members, [*names, ""]), GREY), ("no label", members == "", "#d3dae0")]
    parts = [part for part in parts if part[1].any()]
    look = {
        "markersize": 6 if len(points) < 100 else 4 if len(points) < 600 else 2.5,
        "markeredgewidth": 0,
        "alpha": 0.85,
    }
    handles = [
        axes.plot(*points[rows].T, "o", color=colour, zorder=2 + (colour in COLOURS), **look)[0]
        for _, rows, colour in parts
    ]
    axes.set_axis_off()
    add_legend(figure, handles, [name for name, _, _ in parts], markerscale=7 / look["markersize"], handlelength=1)


def shaded_scatter(figure: Any, points: np.ndarray, labels: Sequence[float | None]) -> None:
    """Coloured by value, within the middle 96% of them. Points without one are grey."""
    axes, shades = new_axes(figure, 3.2), np.array(labels, float)
    known, look = np.isfinite(shades), {"s": 16 if len(points) < 600 else 6, "linewidths": 0}
    low, high = np.quantile(shades[known], [0.02, 0.98])
    axes.scatter(*points[~known].T, color="#d3dae0", **look)
    dots = axes.scatter(*points[known].T, c=shades[known], cmap="viridis", vmin=low, vmax=high, **look)
    figure.colorbar(dots, location="bottom", shrink=0.6, aspect=30).outline.set_visible(False)
    axes.set_axis_off()


def sheet(figure: Any, rows: Sequence[Sequence[tuple[str, Image.Image]]]) -> None:
    """Captioned pictures, with short rows set side by side."""
    across = max(map(len, rows))
    per_line = min(max(4 // across, 1), len(rows))
    height = min(max(image.height / image.width for row in rows for _, image in row), 1.5)
    size = across * per_line, -(-len(rows) // per_line) * (height + 0.2)
    figure.set_size_inches(1.7 * size[0], 1.7 * size[1])
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[0]), ylim=(size[1], 0), autoscale_on=False)
    axes.set_axis_off()
    for number, row in enumerate(rows):
        for place, (caption, image) in enumerate(row):
            x, y = number % per_line * across + place + 0.5, number // per_line * (height + 0.2) + 0.16
            zoom = min(0.96 / image.width, height / image.height)
            extent = (x - zoom * image.width / 2, x + zoom * image.width / 2, y + zoom * image.height, y)
            axes.imshow(image, extent=extent, interpolation="none")
            axes.text(x, y - 0.04, short(caption, 28), ha="center", size=7.5)


def new_axes(figure: Any, height: float) -> Any:
    figure.set_size_inches(_WIDTH, height)
    figure.set_layout_engine("constrained")
    return figure.add_subplot()


def _slant(axes: Any, names: Sequence[str]) -> None:
    if len(names) * (max(map(len, names)) + 1) > 40:
        for label in axes.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")


def add_legend(figure: Any, handles: Sequence[Any], names: Sequence[str], **look: Any) -> None:
    """Below the axes, in height added for it."""
    names = [short(name, 40) for name in names]
    columns = max(54 // (max(map(len, names)) + 6), 1)
    figure.set_figheight(figure.get_figheight() + 0.19 * -(-len(names) // columns))
    # The space keeps a name that starts with an underscore from being dropped.
    figure.legend(handles, [f" {name}" for name in names], loc="outside lower center", ncols=columns, **look)
