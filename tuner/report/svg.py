"""The style that all charts share, and the conversion of a matplotlib figure to inline SVG."""

import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from lxml import etree
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from tuner.report.colors import COLORS, get_css_color
from tuner.report.units import select_time_unit

SIMULATED_BAR_STYLE: dict[str, Any] = {
    "facecolor": "none",
    "edgecolor": COLORS["simulated"],
    "hatch": "////",
}
WIDE_PX = 1000
NARROW_PX = 360

_DPI = 72  # so that a point is a pixel
_RC_PARAMS: dict[Any, Any] = {
    "figure.dpi": _DPI,
    "font.size": 12,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "savefig.transparent": True,
    "axes.axisbelow": True,
    "hatch.linewidth": 0.8,
    **dict.fromkeys(("text.color", "axes.labelcolor", "ytick.color"), COLORS["text"]),
    "xtick.color": COLORS["muted"],
    "grid.color": COLORS["line"],
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 7),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_chart_counter = itertools.count()


@contextmanager
def use_chart_style() -> Iterator[None]:
    """Apply the reports' style, regardless of the user's matplotlibrc."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        matplotlib.rcdefaults()
        # The charts of a page must not share the ids of their clip paths and hatches.
        matplotlib.rcParams.update({**_RC_PARAMS, "svg.hashsalt": str(next(_chart_counter))})
        yield


def create_figure(width_px: float, height_px: float) -> Figure:
    return Figure((width_px / _DPI, height_px / _DPI))


def add_axes(
    figure: Figure, left_px: float, top_px: float, right_px: float, height_px: float
) -> Axes:
    """Add axes with fixed margins, which is far faster than a layout engine."""
    figure_width_px, figure_height_px = figure.bbox.size
    left = left_px / figure_width_px
    bottom = 1 - (top_px + height_px) / figure_height_px
    width = (figure_width_px - left_px - right_px) / figure_width_px
    return figure.add_axes((left, bottom, width, height_px / figure_height_px))


def configure_time_axis(axis: Axis, max_s: float, max_tick_count: int) -> None:
    symbol, unit_s = select_time_unit(max_s)
    ticks = MaxNLocator(max_tick_count, steps=[1, 2, 5, 10]).tick_values(0, max_s / unit_s)
    axis.set_major_locator(MultipleLocator((ticks[1] - ticks[0]) * unit_s))
    axis.set_major_formatter(
        FuncFormatter(lambda seconds, _: f"{seconds / unit_s:,g} {symbol}" if seconds else "0")
    )
    axis.grid(True)


def render_svg(description: str, draw_figure: Callable[[], Figure]) -> Markup:
    """Return the figure as an element that scales with the page and follows its theme."""
    svg_file = io.BytesIO()
    with use_chart_style():
        draw_figure().savefig(svg_file, format="svg", metadata=_NO_METADATA)
    root = etree.fromstring(svg_file.getvalue())
    etree.strip_elements(root, "{*}style")
    for element in root.iter("{*}g"):
        element.attrib.pop("id", "")
    for element in root.iterfind(".//*[@style]"):
        style = element.get("style", "")
        element.set("style", re.sub(r"#\w{6}", lambda match: get_css_color(match[0]), style))
    del root.attrib["width"], root.attrib["height"]
    root.attrib.update({"role": "img", "aria-label": description})
    return Markup(etree.tostring(root, encoding="unicode"))
