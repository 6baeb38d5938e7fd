"""Parses node-link JSON, as networkx and D3 write it."""

import json
from typing import Any

from connectors.topology.graph import (
    Edge,
    Node,
    Topology,
    build_topology,
    check_size,
    parse_endpoints,
    parse_node_name,
)
from simulator.errors import ConfigurationError


def parse_node_link(content: bytes, directed: bool | None, cost_name: str | None) -> Topology:
    try:
        document = json.loads(content)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ConfigurationError(f"invalid JSON: {error}") from None
    fields: Any = document if isinstance(document, dict) else {}
    node_objects = fields.get("nodes", [])
    edge_objects = fields.get("edges", fields.get("links"))
    if not (_is_object_list(node_objects) and _is_object_list(edge_objects)):
        raise ConfigurationError(
            'node-link JSON needs "nodes", and "edges" or "links", as lists of objects'
        )
    check_size(len(node_objects), len(edge_objects))
    is_directed = fields.get("directed", False) if directed is None else directed
    if not isinstance(is_directed, bool):
        raise ConfigurationError(f'"directed" must be true or false, not {is_directed!r:.40}')

    # Older writers refer to a node by its index in "nodes".
    endpoints = [edge.get(key) for edge in edge_objects for key in ("source", "target")]
    may_be_indices = all(
        type(endpoint) is int and 0 <= endpoint < len(node_objects) for endpoint in endpoints
    )
    nodes = []
    for index, node in enumerate(node_objects):
        default_name = index if may_be_indices else node.get("name", index)
        nodes.append(Node(parse_node_name(node.get("id", default_name), "a node's id"), node))
    are_indices = may_be_indices and not set(map(str, endpoints)) <= {node.name for node in nodes}
    edges = []
    for edge in edge_objects:
        if are_indices:
            source = nodes[edge["source"]].name
            target = nodes[edge["target"]].name
        else:
            source, target = parse_endpoints(edge)
        edges.append(Edge(source, target, edge, is_directed))
    return build_topology(nodes, edges, cost_name)


def _is_object_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
