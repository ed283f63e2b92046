"""The pictures of the audit's page."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from farshore.report.charts import COLOURS, GREY, INK, add_legend, new_axes
from farshore.report.words import short
from farshore.sites.causes import Shares, Values
from farshore.sites.scale import Scale
from farshore.sites.verdicts import Finding

TONES = {"holds": "#12805c", "no-warning": "#0f6ea8", "uncertain": "#c98200", "fails": "#c0301c"}
_SIDES = (("what the model knows", GREY), ("here", COLOURS[1]))
_DOTS = 20


def comparison(figure: Any, picture: Shares | Values) -> None:
    if isinstance(picture, Shares):
        _shares(figure, picture)
    else:
        _values(figure, picture)


def _shares(figure: Any, picture: Shares) -> None:
    axes, rows = new_axes(figure, 0.8 + 0.42 * len(picture.names)), np.arange(len(picture.names))
    bars = []
    for (_, colour), shares, offset in zip(_SIDES, (picture.usual, picture.found), (-0.19, 0.19), strict=True):
        bars.append(axes.barh(rows + offset, 100 * np.array(shares), 0.36, color=colour))
        axes.bar_label(bars[-1], fmt="{:.0f}%", padding=3, size=8)
    axes.set_yticks(rows, [short(name) for name in picture.names])
    axes.set(xlim=(0, 112 * max(1, *picture.found)), ylim=(len(rows) - 0.4, -0.6), xlabel=short(picture.axis, 55))
    add_legend(figure, bars, [name for name, _ in _SIDES])


def _values(figure: Any, picture: Values) -> None:
    """Two rows of dots, which stay legible however far apart the values lie."""
    axes, dots = new_axes(figure, 1.25), []
    for row, ((_, colour), values) in enumerate(zip(_SIDES, (picture.usual, picture.found), strict=True)):
        places = np.quantile(values, (np.arange(_DOTS) + 0.5) / _DOTS, method="nearest")
        dots += axes.plot(places, row + np.resize([-0.14, 0.14], _DOTS), "o", color=colour, markersize=5, alpha=0.85)
    axes.set(ylim=(1.6, -0.6), yticks=[], xlabel=short(picture.axis, 55))
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    add_legend(figure, dots, [name for name, _ in _SIDES])


def over_time(figure: Any, periods: Sequence[Finding], scale: Scale) -> None:
    from matplotlib import dates

    axes, factor, handles = new_axes(figure, 2.5), 100 if scale.metric.is_share else 1, {}
    for verdict, colour in TONES.items():
        if shown := [period for period in periods if period.verdict == verdict]:
            starts = np.array([period.start for period in shown], "datetime64[D]")
            axes.vlines(starts, *factor * np.transpose([period.interval for period in shown]), color=colour, alpha=0.5)
            estimates = [factor * period.estimate for period in shown]
            (handles[verdict],) = axes.plot(
                starts, estimates, "o", color=colour, markersize=5 if len(periods) < 40 else 2
            )
    handles["limit"] = axes.axhline(factor * scale.limit, color=INK, linestyle="--", linewidth=1)
    axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=7))
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    axes.set(ylabel=scale.metric.title + ", %" * scale.metric.is_share)
    axes.grid(axis="y")
    add_legend(figure, list(handles.values()), list(handles))
