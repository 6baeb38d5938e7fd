"""The small charts: grouped bars, the distribution of task times, and the runs.

A series name is "before", "after", "simulated" or "failed", and is also a key of `COLORS`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tuner.report.colors import COLORS
from tuner.report.models import RunRow
from tuner.report.svg import SIMULATED_BAR_STYLE, add_axes, configure_time_axis, create_figure

_CHART_WIDTH_PX = 390
_BAR_AREA_WIDTH_PX = 250
_BAR_HEIGHT_PX = 15
_ROW_GAP_PX = 12
_STRIP_HEIGHT_PX = 44
_AXIS_HEIGHT_PX = 28
_MAX_SAMPLED_DOTS = 200
_SLOWEST_TASK_COUNT = 30
_GOLDEN_RATIO_FRACTION = 0.618

ValueFormatter = Callable[[float, float], str]  # takes a value, and the chart's largest


class Series(NamedTuple):
    name: str
    values: Sequence[float]


def draw_bars(
    rows: Mapping[str, Mapping[str, float]], format_value: ValueFormatter, label_width_px: int = 140
) -> Figure:
    """Draw a group of horizontal bars for each of `rows`, which maps label to series to value."""
    heights_px = [len(row) * _BAR_HEIGHT_PX + _ROW_GAP_PX for row in rows.values()]
    centers = np.cumsum(heights_px) - np.divide(heights_px, 2)
    max_value = max(1e-9, *(value for row in rows.values() for value in row.values()))
    figure = create_figure(label_width_px + _BAR_AREA_WIDTH_PX, sum(heights_px))
    axes = add_axes(figure, label_width_px, 0, 80, sum(heights_px))
    for center, row in zip(centers, rows.values(), strict=True):
        for index, (series, value) in enumerate(row.items()):
            length = max(value, 0)
            position = center + (index - (len(row) - 1) / 2) * _BAR_HEIGHT_PX
            bar_style: dict[str, Any] = {"color": COLORS[series]}
            text_style: dict[str, Any] = {}
            if series == "simulated":
                bar_style = SIMULATED_BAR_STYLE
                text_style = {"color": COLORS[series], "style": "italic"}
            axes.barh(position, length, _BAR_HEIGHT_PX - 3, clip_on=False, **bar_style)
            text = format_value(value, max_value)
            axes.annotate(text, (length, position), (5, -4), "data", "offset points", **text_style)
    axes.set_yticks(centers, list(rows), ha="left")
    axes.tick_params(pad=label_width_px)
    axes.set(xticks=[], xlim=(0, max_value), ylim=(sum(heights_px), 0))
    return figure


def draw_task_times(rows: Mapping[str, Series]) -> Figure:
    """Draw a dot for each task's seconds; of very many tasks, an even sample and the slowest."""
    height_px = len(rows) * _STRIP_HEIGHT_PX
    label_width_px = 10 + 7 * max(len(line) for label in rows for line in label.splitlines())
    figure = create_figure(_CHART_WIDTH_PX, height_px + _AXIS_HEIGHT_PX)
    axes = add_axes(figure, label_width_px, 0, 22, height_px)
    for index, series in enumerate(rows.values()):
        sorted_s = np.sort(series.values)
        typical_s = sorted_s[:-_SLOWEST_TASK_COUNT]
        sampled_s = typical_s[:: len(typical_s) // _MAX_SAMPLED_DOTS + 1]
        dots_s = np.concatenate([sampled_s, sorted_s[-_SLOWEST_TASK_COUNT:]])
        # Vertical jitter keeps equal times from hiding each other.
        jitter = ((np.arange(len(dots_s)) * _GOLDEN_RATIO_FRACTION + 0.5) % 1 - 0.5) * 0.55
        size_px = 9 if len(dots_s) <= _SLOWEST_TASK_COUNT else 4.5
        color = COLORS[series.name]
        axes.plot(dots_s, index + jitter, "o", color=color, ms=size_px, mew=0, alpha=0.8)
        axes.vlines(np.median(sorted_s), index - 0.38, index + 0.38, COLORS["text"], linewidth=1.2)
    max_s = 1.05 * max(1, *(max(series.values) for series in rows.values()))
    axes.set_yticks(range(len(rows)), list(rows), ha="left")
    axes.tick_params("y", pad=label_width_px)
    axes.set_xlim(0, max_s)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    configure_time_axis(axes.xaxis, max_s, 4)
    return figure


def get_run_series(run: RunRow) -> str:
    if run.failed:
        return "failed"
    return "after" if run.tuned else "before"


def draw_runs(runs: Sequence[RunRow]) -> Figure:
    """Draw each run's measured time as a bar, and its prediction and 80% range beside it."""
    figure = create_figure(_CHART_WIDTH_PX, 190)
    axes = add_axes(figure, 52, 10, 8, 180 - _AXIS_HEIGHT_PX)
    marker_style: dict[str, Any] = {"color": COLORS["simulated"], "ms": 7 if len(runs) <= 15 else 3}
    max_s = 1.0
    for run in runs:
        offset = 0.17 if run.runtime_s and run.predicted_runtime_s else 0
        range_s = run.predicted_range_s or ()
        if run.runtime_s:
            axes.bar(run.number - offset, run.runtime_s, 0.42, color=COLORS[get_run_series(run)])
        if run.predicted_runtime_s:
            position = run.number + offset * 1.3
            axes.plot([position] * len(range_s), range_s, "_--", linewidth=1, **marker_style)
            axes.plot(position, run.predicted_runtime_s, "D", mfc="none", **marker_style)
        max_s = max(max_s, run.runtime_s or 0, run.predicted_runtime_s or 0, *range_s)
    axes.set_xlim(runs[0].number - 0.6, runs[-1].number + 0.6)
    axes.set_ylim(0, 1.06 * max_s)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("Run {x:.0f}")
    axes.tick_params(labelcolor=COLORS["muted"])
    configure_time_axis(axes.yaxis, max_s, 5)
    return figure
