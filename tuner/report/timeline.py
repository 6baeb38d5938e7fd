"""Draws every task attempt on its node, against the time since submission."""

import heapq
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from simulator.modelling.batch import Array
from tuner.report import breakdown
from tuner.report.colors import COLORS
from tuner.report.models import Forecast
from tuner.report.svg import (
    SIMULATED_BAR_STYLE,
    WIDE_PX,
    add_axes,
    configure_time_axis,
    create_figure,
)
from tuner.report.units import format_duration
from tuner.terminal.formatting import sanitize_text
from tuner.tuning.descriptions.run_details import AttemptDetails, Phase, RunDetails

_LANE_HEIGHT_PX = 20
_MAX_PANEL_HEIGHT_PX = 380
_TITLE_HEIGHT_PX = 34
_AXIS_HEIGHT_PX = 28
_LABEL_HEIGHT_PX = 17
_CHARACTER_WIDTH_PX = 7
_NODE_GAP_LANES = 0.6
# Beyond either limit, single bars are too small to distinguish.
_MAX_BAR_COUNT = 2500
_MAX_LANE_COUNT = 190
_IMAGE_COLUMN_COUNT = 600
_MAX_FAILURE_MARKER_COUNT = 300


class _ShiftedAttempt(NamedTuple):
    attempt: AttemptDetails
    origin_ms: float  # the epoch time that is drawn as 0, for the attempt's application


class MeasuredPanel:
    """The attempts of one run, packed into as few lanes as each node needs.

    Its `applications` are drawn one after another, under their `stage_labels`, if any.
    """

    def __init__(
        self, title: str, applications: Sequence[RunDetails], stage_labels: Sequence[str] = ()
    ) -> None:
        self.title = title
        self.runtime_s = self.end_s = breakdown.sum_runtime_s(applications)
        self._stage_labels = stage_labels
        self._stage_starts_s = [
            breakdown.sum_runtime_s(applications[:index]) for index in range(len(applications))
        ]
        attempts_by_node: dict[str, list[_ShiftedAttempt]] = defaultdict(list)
        for details, start_s in zip(applications, self._stage_starts_s, strict=True):
            origin_ms = details.submit_ms - 1000 * start_s
            for attempt in sorted(details.attempts, key=lambda attempt: attempt.start_ms):
                attempts_by_node[attempt.host].append(_ShiftedAttempt(attempt, origin_ms))

        self.lane_ranges: dict[str, tuple[float, float]] = {}  # top and bottom, by node
        self._lane_count = 0.0
        bars: dict[Phase, list[tuple[float, float, float]]] = defaultdict(list)
        for node in sorted(attempts_by_node, key=_get_natural_sort_key):
            top = self._lane_count + _NODE_GAP_LANES if self.lane_ranges else 0
            lanes = _assign_lanes(attempts_by_node[node])
            for lane, (attempt, origin_ms) in zip(lanes, attempts_by_node[node], strict=True):
                for phase, start_ms, end_ms in breakdown.get_intervals(attempt):
                    bar = (top + lane, (start_ms - origin_ms) / 1000, (end_ms - origin_ms) / 1000)
                    bars[phase].append(bar)
            self._lane_count = top + max(lanes) + 1
            self.lane_ranges[node] = (top, self._lane_count)
        # Each row holds a lane, a start and an end in seconds.
        self.bars = {phase: np.array(rows) for phase, rows in bars.items()}

        bar_count = sum(map(len, bars.values()))
        self.rasterized = (
            bar_count > _MAX_BAR_COUNT or min(bar_count, self._lane_count) > _MAX_LANE_COUNT
        )
        self.row_labels = _shorten_node_names(list(self.lane_ranges))
        self.height_px = min(max(self._lane_count, 1) * _LANE_HEIGHT_PX, _MAX_PANEL_HEIGHT_PX)
        self.header_px = _TITLE_HEIGHT_PX + (_LABEL_HEIGHT_PX if stage_labels else 0)

    def draw(self, axes: Axes, span_s: float, row_labels: Sequence[str]) -> None:
        if self.rasterized:
            self._draw_image(axes, span_s)
        else:
            for phase, bars in self.bars.items():
                polygons = PolyCollection(list(_get_corners(bars)), fc=phase.color, linewidth=0)
                axes.add_collection(polygons, autolim=False)
        self._draw_node_labels(axes, span_s, row_labels)
        if self._stage_labels:
            self._draw_stage_labels(axes, span_s)
        axes.set_ylim(max(self._lane_count, 1), 0)
        axes.axvline(self.runtime_s, color=COLORS["text"], linewidth=1.2)
        title = f"{self.title}: {format_duration(self.runtime_s)}, measured"
        _draw_title(axes, title, self.header_px, COLORS["text"])

    def _draw_node_labels(self, axes: Axes, span_s: float, row_labels: Sequence[str]) -> None:
        """Label as many nodes as fit without overlap."""
        labels: dict[float, str] = {}
        previous_center = -np.inf
        for label, (top, bottom) in zip(row_labels, self.lane_ranges.values(), strict=True):
            center = (top + bottom) / 2
            if (center - previous_center) * self.height_px / self._lane_count >= _LABEL_HEIGHT_PX:
                labels[center] = label
                previous_center = center
        if len(labels) == len(self.lane_ranges):
            borders = [top - _NODE_GAP_LANES / 2 for top, _ in self.lane_ranges.values()][1:]
            axes.hlines(borders, 0, span_s, color=COLORS["line"], linewidth=1)
        axes.set_yticks(list(labels), list(labels.values()), color=COLORS["muted"])

    def _draw_stage_labels(self, axes: Axes, span_s: float) -> None:
        """Mark each application's start, with as much of its label as fits before the next."""
        starts_s = self._stage_starts_s
        ends_s = [*starts_s[1:], span_s]
        for label, start_s, end_s in zip(self._stage_labels, starts_s, ends_s, strict=True):
            axes.axvline(start_s, color=COLORS["muted"], linewidth=1, linestyle=":")
            max_length = int((end_s - start_s) / span_s * axes.bbox.width / _CHARACTER_WIDTH_PX)
            if max_length >= 3:
                text = label if len(label) <= max_length else f"{label[: max_length - 1]}…"
                anchor = ("data", "axes fraction")
                axes.annotate(text, (start_s, 1), (2, 6), anchor, "offset points")

    def _draw_image(self, axes: Axes, span_s: float) -> None:
        extent = (0, span_s, self._lane_count, 0)
        axes.imshow(self._rasterize(span_s), extent=extent, aspect="auto", interpolation="none")
        failed = self.bars.get(breakdown.FAILED_PHASE, np.zeros((0, 3)))
        lanes, _, ends_s = failed[:: len(failed) // _MAX_FAILURE_MARKER_COUNT + 1].T
        axes.plot(ends_s, lanes, "X", mfc=COLORS["failed"], mec="w", mew=0.6)

    def _rasterize(self, span_s: float) -> Array:
        """Return RGBA pixels that mix their tasks' colors, with opacity for occupancy."""
        row_count = min(int(self._lane_count), _MAX_LANE_COUNT)
        # Each bar is a step up and a step down, which a cumulative sum turns into occupancy.
        steps = np.zeros((len(self.bars), row_count, _IMAGE_COLUMN_COUNT + 2))
        for phase_steps, bars in zip(steps, self.bars.values(), strict=True):
            lanes, starts_s, ends_s = bars.T
            rows = ((lanes + 0.5) / self._lane_count * row_count).astype(int)
            for seconds, sign in ((starts_s, 1), (ends_s, -1)):
                positions = np.clip(seconds / span_s, 0, 1) * _IMAGE_COLUMN_COUNT
                columns, fractions = np.divmod(positions, 1)
                np.add.at(phase_steps, (rows, columns.astype(int)), sign * (1 - fractions))
                np.add.at(phase_steps, (rows, columns.astype(int) + 1), sign * fractions)
        occupancy = steps.cumsum(axis=2)[:, :, :_IMAGE_COLUMN_COUNT].clip(0)
        total = occupancy.sum(axis=0)[..., None] + 1e-9
        phase_colors = [to_rgb(phase.color) for phase in self.bars]
        mixed_colors = np.tensordot(occupancy, phase_colors, (0, 0)) / total
        # The square root keeps one straggler visible among thousands of idle lanes.
        return np.dstack([mixed_colors, np.sqrt(total / total.max())]).clip(0, 1)


class ForecastPanel:
    """One bar for each task stage of `forecast`, with the queue and commit times of `baseline`."""

    header_px = _TITLE_HEIGHT_PX

    def __init__(self, forecast: Forecast, baseline: RunDetails) -> None:
        self._forecast = forecast
        parts_s = breakdown.divide_simulated_runtime(forecast, baseline)
        setup_s = max(parts_s[breakdown.SETUP_LABEL] - baseline.commit_s, 0)
        self._first_task_s = parts_s[breakdown.QUEUE_LABEL] + setup_s
        self.end_s = max(forecast.range_s)
        self.row_labels = [*forecast.elapsed_s_by_stage, "80% range"]
        self.height_px = len(self.row_labels) * _LANE_HEIGHT_PX

    def draw(self, axes: Axes, span_s: float, row_labels: Sequence[str]) -> None:
        forecast = self._forecast
        color = COLORS["simulated"]
        lengths_s = list(forecast.elapsed_s_by_stage.values())
        starts_s = self._first_task_s + np.cumsum([0, *lengths_s[:-1]])
        range_row = len(lengths_s)
        axes.barh(range(range_row), lengths_s, 0.75, starts_s, **SIMULATED_BAR_STYLE)
        axes.plot(forecast.range_s, [range_row, range_row], "|-", color=color)
        axes.axvline(forecast.runtime_s, color=color, linewidth=1.2, linestyle="--")
        axes.set_yticks(range(len(row_labels)), row_labels, color=COLORS["muted"])
        axes.set_ylim(range_row + 0.5, -0.5)
        title = f"With the advice: {format_duration(forecast.runtime_s)}, simulated"
        _draw_title(axes, title, self.header_px, color, font_style="italic")


def draw_timeline(panels: Sequence[MeasuredPanel | ForecastPanel], width_px: int) -> Figure:
    """Draw `panels` one below the other, on one time scale."""
    span_s = 1.02 * max(1, *(panel.end_s for panel in panels))
    max_label_length = 22 if width_px >= WIDE_PX else 10
    max_tick_count = 10 if width_px >= WIDE_PX else 4
    labels_by_panel = [
        [_truncate_start(label, max_label_length) for label in panel.row_labels] for panel in panels
    ]
    label_length = max((len(label) for labels in labels_by_panel for label in labels), default=0)
    left_px = 10 + _CHARACTER_WIDTH_PX * label_length
    heights_px = [panel.header_px + panel.height_px + _AXIS_HEIGHT_PX for panel in panels]
    figure = create_figure(width_px, sum(heights_px))
    for index, panel in enumerate(panels):
        top_px = sum(heights_px[:index]) + panel.header_px
        axes = add_axes(figure, left_px, top_px, 22, panel.height_px)
        panel.draw(axes, span_s, labels_by_panel[index])
        axes.set_xlim(0, span_s)
        configure_time_axis(axes.xaxis, span_s, max_tick_count)
    return figure


def _assign_lanes(attempts: Sequence[_ShiftedAttempt]) -> list[int]:
    """Return a lane for each of one node's `attempts`, which are sorted by start time."""
    lanes = []
    heap: list[tuple[float, int]] = []  # when each lane becomes free, and the lane
    for attempt, origin_ms in attempts:
        has_free_lane = heap and heap[0][0] <= attempt.start_ms - origin_ms
        lane = heapq.heappop(heap)[1] if has_free_lane else len(heap)
        heapq.heappush(heap, (attempt.finish_ms - origin_ms, lane))
        lanes.append(lane)
    return lanes


def _draw_title(
    axes: Axes, text: str, header_px: float, color: str, font_style: str = "normal"
) -> None:
    offset_px = (-axes.bbox.x0, header_px - 22)
    title = axes.annotate(text, (0, 1), offset_px, "axes fraction", "offset points")
    title.set(color=color, style=font_style, weight="bold", size=13.5)


def _get_corners(bars: Array) -> Array:
    lanes, starts_s, ends_s = bars.T
    tops = lanes + 0.1
    bottoms = lanes + 0.9
    corners = [(starts_s, tops), (ends_s, tops), (ends_s, bottoms), (starts_s, bottoms)]
    return np.array(corners).transpose(2, 0, 1)


def _get_natural_sort_key(node: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), node)


def _truncate_start(label: str, max_length: int) -> str:
    """Keep the end of `label`, which is where the names of nodes differ."""
    return label if len(label) <= max_length else f"…{label[1 - max_length :]}"


def _shorten_node_names(nodes: Sequence[str]) -> list[str]:
    """Remove the port and the domain, unless some nodes differ in nothing else."""
    short_names = [re.sub(r"(\.\D.*|:\d+)$", "", node) for node in nodes]
    unique = len(set(short_names)) == len(nodes)
    return [sanitize_text(name) for name in (short_names if unique else nodes)]
