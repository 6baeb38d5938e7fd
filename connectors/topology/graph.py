"""The topology that every file format is converted to, and the checks that the formats share."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from simulator.errors import ConfigurationError

MAX_ROUTERS = 500
MAX_LINKS = 5_000
_MAX_Q_VALUES = 1_000_000  # routers times links: each round of learning computes them all
_MAX_COST = 1e100  # sums of costs must stay finite
COST_NAMES = ("cost", "weight", "metric", "dist", "distance", "length", "delay", "latency")

_NUMBER = re.compile(r"-?\d+([.,]\d+)?")

Attributes = Mapping[str, Any]


class Node(NamedTuple):
    """A router as a file gives it."""

    name: str
    attributes: Attributes


class Edge(NamedTuple):
    """A link as a file gives it."""

    source: str
    target: str
    attributes: Attributes
    is_directed: bool
    line_number: int | None = None


class Link(NamedTuple):
    source: int
    target: int
    cost: float
    is_directed: bool = False


@dataclass(frozen=True)
class Topology:
    names: Sequence[str]
    labels: Sequence[str]  # for display; unlike names, they may repeat
    links: Sequence[Link]
    cost_name: str | None  # None if the file has no costs, so that each link costs 1
    positions: Sequence[tuple[float, float]] | None = None


def parse_cost(value: object) -> float:
    try:
        cost = float(str(value).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        cost = math.nan
    if cost < 0:
        raise ConfigurationError(f"the cost {cost:g} is negative, so a loop could beat every path")
    if not cost <= _MAX_COST:
        raise ConfigurationError(f"the cost {value!r:.40} is not a number from 0 to {_MAX_COST:g}")
    return cost


def parse_node_name(value: object, field_description: str) -> str:
    if value in (None, "") or isinstance(value, dict):
        raise ConfigurationError(f"{field_description} is missing, or is neither a number nor text")
    return str(tuple(value) if isinstance(value, list) else value)  # networkx's grids use tuples


def parse_endpoints(edge: Any) -> tuple[str, str]:
    """Return the source and target names of `edge`, a JSON object or an XML element."""
    source = parse_node_name(edge.get("source"), "a link's source")
    target = parse_node_name(edge.get("target"), "a link's target")
    return source, target


def check_size(router_count: int, link_count: int) -> None:
    if router_count > MAX_ROUTERS:
        raise ConfigurationError(
            f"too large: {router_count:,} routers, and the limit is {MAX_ROUTERS:,}"
        )
    max_links = min(MAX_LINKS, _MAX_Q_VALUES // max(router_count, 1))
    if link_count > max_links:
        raise ConfigurationError(
            f"too large: {link_count:,} links, and the limit is {max_links:,} "
            f"for {router_count} routers"
        )


def build_topology(nodes: Sequence[Node], edges: Sequence[Edge], cost_name: str | None) -> Topology:
    """Return the topology of `nodes` and of the routers that `edges` name, without self-loops.

    `cost_name` is the edge attribute that holds the cost. By default it is detected.
    """
    routers: dict[str, Attributes] = {}
    for name, attributes in nodes:
        if name in routers:
            raise ConfigurationError(f"two routers are named {name!r}")
        routers[name] = _lowercase_keys(attributes)
    for edge in edges:
        routers.setdefault(edge.source, {})
        routers.setdefault(edge.target, {})
    check_size(len(routers), len(edges))
    if not routers:
        raise ConfigurationError("the topology has no routers")
    cost_name = _select_cost_name(edges, cost_name)
    indices = {name: index for index, name in enumerate(routers)}
    links = []
    for edge in edges:
        cost = _read_cost(edge, cost_name) if cost_name else 1.0
        if edge.source != edge.target:
            links.append(Link(indices[edge.source], indices[edge.target], cost, edge.is_directed))
    labels = [
        str(attributes.get("label") or attributes.get("name") or name)
        for name, attributes in routers.items()
    ]
    return Topology(
        list(routers), labels, links, cost_name, _read_positions(list(routers.values()))
    )


def _lowercase_keys(attributes: Attributes) -> Attributes:
    return {name.lower(): value for name, value in attributes.items()}


def _select_cost_name(edges: Sequence[Edge], requested_name: str | None) -> str | None:
    attribute_names = {name.lower() for edge in edges for name in edge.attributes}
    if requested_name:
        if requested_name.lower() not in attribute_names:
            available = ", ".join(sorted(attribute_names)) or "no attributes"
            raise ConfigurationError(f"no link has {requested_name!r}; they have {available:.200}")
        return requested_name
    for name in COST_NAMES:
        if name in attribute_names:
            return name
    labels = [edge.attributes["label"] for edge in edges if edge.attributes.get("label")]
    if labels and all(_NUMBER.fullmatch(str(label)) for label in labels):
        return "label"  # as in a drawing
    return None


def _read_cost(edge: Edge, cost_name: str) -> float:
    location = f"link {edge.source} to {edge.target}"
    if edge.line_number:
        location = f"line {edge.line_number}: {location}"
    value = _lowercase_keys(edge.attributes).get(cost_name.lower())
    if value in (None, ""):
        raise ConfigurationError(f"{location} has no {cost_name}")
    try:
        return parse_cost(value)
    except ConfigurationError as error:
        raise ConfigurationError(f"{location}: {error.cause}") from None


def _read_positions(routers: Sequence[Attributes]) -> list[tuple[float, float]] | None:
    """Return the coordinates, or None if any is unusable. Only the plot needs them."""
    try:
        pairs = [
            router.get("pos") or (router["longitude"], router["latitude"]) for router in routers
        ]
        positions = [(float(x), float(y)) for x, y in pairs]
    except KeyError, TypeError, ValueError, OverflowError:
        return None
    return positions if all(math.isfinite(x + y) for x, y in positions) else None
