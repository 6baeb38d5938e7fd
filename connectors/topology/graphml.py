"""Parses GraphML, including yEd's. networkx cannot read a graph with some directed edges only."""

from typing import Any

from lxml import etree

from connectors.topology.graph import (
    Attributes,
    Edge,
    Node,
    Topology,
    build_topology,
    check_size,
    parse_endpoints,
    parse_node_name,
)
from simulator.errors import ConfigurationError

_YED_NAMESPACE = "{http://www.yworks.com/xml/graphml}"


def parse_graphml(content: bytes, directed: bool | None, cost_name: str | None) -> Topology:
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise ConfigurationError(f"invalid XML: {error.msg}") from None
    graphs = root.findall("{*}graph")
    if len(graphs) != 1:
        raise ConfigurationError(f"expected GraphML with one <graph>, and found {len(graphs)}")
    if root.find(".//{*}hyperedge") is not None:
        raise ConfigurationError("a <hyperedge> is not a link between two routers")
    (graph,) = graphs
    # A node that contains a graph is a group, and not a router.
    node_elements = [node for node in graph.findall(".//{*}node") if node.find("{*}graph") is None]
    edge_elements: list[Any] = graph.findall(".//{*}edge")
    check_size(len(node_elements), len(edge_elements))

    node_reader = _AttributeReader(root, "node")
    nodes = []
    for element in node_elements:
        name = parse_node_name(element.get("id"), "a node's id")
        nodes.append(Node(name, node_reader.read_attributes(element)))
    edge_reader = _AttributeReader(root, "edge")
    edges = []
    for element in edge_elements:
        source, target = parse_endpoints(element)
        attributes = edge_reader.read_attributes(element)
        is_directed = _is_directed(element, graph) if directed is None else directed
        edges.append(Edge(source, target, attributes, is_directed, element.sourceline))
    return build_topology(nodes, edges, cost_name)


class _AttributeReader:
    """Reads the attributes of the elements named `tag`, by the <key> declarations of `root`."""

    def __init__(self, root: Any, tag: str) -> None:
        self._label_path = f"{{*}}data//{_YED_NAMESPACE}{tag.title()}Label"
        self._names_by_key_id = {}
        self._defaults = {}
        for key in root.iterfind("{*}key"):
            name = key.get("attr.name") or key.get("id")
            self._names_by_key_id[key.get("id")] = name
            default = key.findtext("{*}default")
            if default and key.get("for", "all") in (tag, "all"):
                self._defaults[name] = default

    def read_attributes(self, element: Any) -> Attributes:
        attributes = dict(self._defaults)
        for data in element.iterfind("{*}data"):
            key_id = data.get("key")
            attributes[self._names_by_key_id.get(key_id, key_id)] = data.text
        if yed_label := element.findtext(self._label_path, "").strip():
            attributes["label"] = yed_label
        return {str(name): (text or "").strip() for name, text in attributes.items()}


def _is_directed(edge: Any, graph: Any) -> bool:
    arrows = edge.find(f".//{_YED_NAMESPACE}Arrows")  # yEd declares every graph directed
    if arrows is not None:
        has_source_arrow = arrows.get("source") != "none"
        has_target_arrow = arrows.get("target") != "none"
        if has_source_arrow == has_target_arrow:
            return False
    if edge.get("directed") is not None:
        return edge.get("directed") in ("true", "1")
    return bool(graph.get("edgedefault") == "directed")
