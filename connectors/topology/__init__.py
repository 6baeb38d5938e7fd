"""Reads networks of routers from GraphML, node-link JSON, CSV or the topohub collection."""

from connectors.topology.graph import Link, Topology, check_size, parse_cost
from connectors.topology.sources import read_topology

__all__ = ["Link", "Topology", "check_size", "parse_cost", "read_topology"]
