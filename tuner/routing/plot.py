"""Plots the network with the routes to one router, beside the learning curve."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from connectors.topology import Topology
from simulator.errors import ConfigurationError
from simulator.routing.network import NO_LINK, Array
from tuner.routing.scenario import PhaseResult
from tuner.terminal.formatting import sanitize_text

_ROUTE_COLOR = "#1f6fb2"
_LINK_COLOR = "#c4c4c4"
_DOWN_COLOR = "#c0392b"
_DESTINATION_COLOR = "#e69f00"
_MAX_LABELED_ROUTERS = 60
_MAX_LABEL_LENGTH = 30


def save_plot(path: Path, title: str, topology: Topology, results: Sequence[PhaseResult]) -> None:
    # A name may contain a dollar sign, or characters that the font lacks.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(13, 6), dpi=120, layout="constrained")
        figure.suptitle(sanitize_text(title))
        network_axes, curve_axes = figure.subplots(1, 2, width_ratios=(3, 2))
        _draw_network(network_axes, topology, results[-1])
        _draw_curve(curve_axes, results)
        try:
            figure.savefig(path)
        except OSError as error:
            raise ConfigurationError(f"cannot write {path}: {error.strerror}") from None


def _compute_positions(topology: Topology) -> Array:
    if topology.positions:
        return np.array(topology.positions)
    graph = nx.empty_graph(len(topology.names))
    if len(graph) == 1:
        return np.zeros((1, 2))
    graph.add_edges_from((link.source, link.target) for link in topology.links)
    return np.array(list(nx.forceatlas2_layout(graph, max_iter=300, seed=0).values()))


def _format_label(text: str) -> str:
    return sanitize_text(text)[:_MAX_LABEL_LENGTH]


def _draw_network(axes: Axes, topology: Topology, result: PhaseResult) -> None:
    network = result.phase.network
    positions = _compute_positions(topology)
    segments = np.stack([positions[network.sources], positions[network.targets]], axis=1)
    axes.add_collection(LineCollection(list(segments[network.is_up]), colors=_LINK_COLOR))
    down_segments = list(segments[~network.is_up])
    axes.add_collection(LineCollection(down_segments, colors=_DOWN_COLOR, linestyles=":"))

    has_route = result.table != NO_LINK
    destination = int(has_route.sum(axis=0).argmax())  # the one that most routers reach
    arrow_style = {"arrowstyle": "-|>", "color": _ROUTE_COLOR, "shrinkA": 3, "shrinkB": 3}
    for link in result.table[has_route[:, destination], destination]:
        axes.annotate("", segments[link, 1], segments[link, 0], arrowprops=arrow_style)
    axes.scatter(positions[:, 0], positions[:, 1], s=16, color="black", zorder=4)
    x, y = positions[destination]
    axes.scatter(x, y, s=110, color=_DESTINATION_COLOR, zorder=5)
    if network.router_count <= _MAX_LABELED_ROUTERS:
        for label, position in zip(topology.labels, positions, strict=True):
            text = _format_label(label)
            axes.annotate(text, position, (4, 4), textcoords="offset points", fontsize=7)

    handles = [
        Line2D([], [], label="next hop", color=_ROUTE_COLOR),
        Line2D([], [], label="other link", color=_LINK_COLOR),
    ]
    if down_segments:
        handles.append(Line2D([], [], label="down", color=_DOWN_COLOR, linestyle=":"))
    axes.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    axes.set_title(f"Routes to {_format_label(topology.labels[destination])}")
    axes.set_axis_off()


def _draw_curve(axes: Axes, results: Sequence[PhaseResult]) -> None:
    points = [(0, 0.0)]
    start_round = 0
    for result in results:
        points += [(start_round + number, agreement) for number, agreement in result.curve.items()]
        if start_round:
            axes.axvline(start_round, color=_DOWN_COLOR, linestyle=":")
            text = _format_label(result.phase.event)
            axes.annotate(
                text, (start_round, 0.02), (5, 0), textcoords="offset points", rotation=90
            )
        start_round += result.round_count
    axes.plot(*np.transpose(points), color=_ROUTE_COLOR)
    axes.set(title="Next hops that agree with Dijkstra", xlabel="Round", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#eeeeee")
