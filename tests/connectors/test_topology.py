import json

import networkx as nx
import pytest

from connectors.topology import read_topology
from connectors.topology.graph import MAX_LINKS, MAX_ROUTERS
from simulator.errors import ConfigurationError


@pytest.fixture
def read_links(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "topology"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        topology = read_topology(str(path), **options)
        return [
            (topology.names[link.source], topology.names[link.target], link.cost, link.is_directed)
            for link in topology.links
        ]

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "source,target,cost\nKöln,7,1.5\n7,a b,0\n",
        "Köln,7,1.5\n7,a b,0\n7,7,3",
        '\ufeffLinks\r\n\r\n"Source", "Target", "Cost",\r\nKöln , 7,1.5,\r\n,,\r\n7,a b,0,\r\n',
        "sep=;\nsource;target;cost\nKöln;7;1,5\n7;a b;0\n",
        "node1,node2,Weight\nKöln,7,1.5\n7,a b,0\n",
        "Köln;7;1,5\n7;a b;0,0\n",
        "# links\nweight\tnote\tto\tfrom\n15e-1\tx, y\t7\tKöln\n0\t\ta b\t7\n",
    ],
)
def test_every_csv_dialect_gives_the_same_links(read_links, text):
    assert read_links(text) == [("Köln", "7", 1.5, False), ("7", "a b", 0, False)]


def test_asymmetric_costs_need_a_direction_option(read_links):
    assert len(read_links("a,b,1\nb,a,1\na,b,2\n")) == 3
    with pytest.raises(ConfigurationError, match="--directed"):
        read_links("a,b,1\nb,a,2\n")
    assert read_links("a,b,1\nb,a,2\n", directed=True) == [("a", "b", 1, True), ("b", "a", 2, True)]


@pytest.mark.parametrize("graph_type", [nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_output_is_read(read_links, graph_type):
    graph = graph_type([(1, "b", {"weight": 2.5, "ms": 1}), (1, "b", {"weight": 0, "ms": 7})])
    json_texts = [json.dumps(nx.node_link_data(graph, edges=key)) for key in ("edges", "links")]
    for text in (*json_texts, "\n".join(nx.generate_graphml(graph))):
        assert read_links(text) == [("1", "b", cost, graph.is_directed()) for cost in (2.5, 0)]
        assert [link[2] for link in read_links(text, cost_name="ms")] == [1, 7]


def test_graphml_with_a_default_cost_and_one_directed_link(read_links):
    text = """<graphml><key id="c" for="edge" attr.name="Cost"><default>4</default></key>
        <graph edgedefault="undirected"><edge source="a" target="b"/>
        <edge source="b" target="c" directed="true"><data key="c"> 2 </data></edge>
        </graph></graphml>"""
    assert read_links(text) == [("a", "b", 4, False), ("b", "c", 2, True)]


def test_yed_drawing_with_a_group_and_costs_as_labels(read_links, tmp_path):
    def build_edge(source, target, label, arrow):
        return f"""<edge source="{source}" target="{target}"><data key="g"><y:PolyLineEdge>
            <y:Arrows source="none" target="{arrow}"/>
            <y:EdgeLabel>{label}<y:LabelModel/></y:EdgeLabel></y:PolyLineEdge></data></edge>"""

    text = f"""<graphml xmlns:y="http://www.yworks.com/xml/graphml"><graph edgedefault="directed">
        <node id="a"><data key="n"><y:ShapeNode><y:NodeLabel>Oslo</y:NodeLabel></y:ShapeNode></data>
        </node><node id="group"><graph><node id="b"/><node id="c"/></graph></node>
        {build_edge("a", "b", 5, "none")}{build_edge("b", "c", 0.5, "standard")}
        </graph></graphml>"""
    assert read_links(text) == [("a", "b", 5, False), ("b", "c", 0.5, True)]
    assert read_topology(str(tmp_path / "topology")).labels == ["Oslo", "b", "c"]
    assert [link[2] for link in read_links(text.replace(">5<", ">fibre<"))] == [1, 1]


@pytest.mark.parametrize(
    ("key", "nodes", "endpoints", "names"),
    [
        ("id", "ab", (1, 0), "ba"),
        ("id", (1, 0), (1, 0), "10"),
        ("id", (1, 2), (1, 0), "21"),
        ("name", "ab", "ba", "ba"),
        ("name", "ab", (1, 0), "10"),
    ],
)
def test_links_refer_to_nodes_by_name_or_by_index(
    read_links, tmp_path, key, nodes, endpoints, names
):
    link = dict(zip(("source", "target"), endpoints, strict=True))
    text = json.dumps({"nodes": [{key: node} for node in nodes], "links": [link]})
    assert read_links(text) == [(*names, 1, False)]
    assert len(read_topology(str(tmp_path / "topology")).names) == 2


def test_csv_with_custom_columns(read_links):
    assert read_links("near,far,KM\na,b,3\n", cost_name="km") == [("a", "b", 3, False)]
    gephi = "Source,Target,Type,Weight\na,b,Directed,1\nb,a,Directed,2\nb,c,Undirected,3\n"
    assert read_links(gephi) == [("a", "b", 1, True), ("b", "a", 2, True), ("b", "c", 3, False)]


def test_without_costs_each_link_costs_one(read_links):
    assert read_links("source,target\na,b\n") == [("a", "b", 1, False)]


def test_topohub_names_are_resolved():
    savvis = read_topology("topozoo/Savvis")
    assert savvis == read_topology("savvis")
    assert (len(savvis.names), len(savvis.links), savvis.cost_name) == (19, 20, "dist")
    assert (savvis.names[0], savvis.labels[0]) == ("0", "New York")
    with pytest.raises(ConfigurationError, match=r"no such file.*topozoo/Savvis"):
        read_topology("topozoo/Savis")
    with pytest.raises(ConfigurationError, match="several"):
        read_topology("abilene")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no routers"),
        ("a,b,1\nb,c,-2\n", "line 2: link b to c: the cost -2 is negative"),
        ("target,cost\nb,1\n", "line 1: .* no cost"),
        ("a,b,nan\n", "not a number"),
        ("a,b,inf\n", "not a number"),
        ('a,b,"1,250"\n', "'1,250' is not a number"),
        ("a,b,1\nb,c\n", "line 2: link b to c has no cost"),
        ("source,target,cost\na,b,\n", "a to b has no cost"),
        ("a,b,1,5\n", "line 1: expected source,target,cost"),
        ("source,target,price\na,b,3\n", "--cost 'price'"),
        (b"K\xf6ln,b,1\n", "UTF-8"),
        ('{"nodes": [', "invalid JSON"),
        ("[]", '"nodes"'),
        ('{"nodes": [{"id": 1}, {"id": "1"}], "edges": []}', "two routers are named '1'"),
        ('{"nodes": [], "edges": [{"source": 1}]}', "target is missing"),
        ("<graphml><graph>", "invalid XML"),
        ("<html/>", "one <graph>"),
        pytest.param("[" * 100_000, "invalid JSON", id="nesting"),
        pytest.param("a,b,1\n" * (MAX_LINKS + 1), "limit is 5,000", id="links"),
        pytest.param(
            "".join(f"hub,{n % 499},1\n" for n in range(2001)), "2,000 for 500 routers", id="both"
        ),
        pytest.param(
            "".join(f"hub,{n},1\n" for n in range(MAX_ROUTERS)), "501 routers", id="routers"
        ),
    ],
)
def test_invalid_file_error_names_the_cause(read_links, content, cause):
    with pytest.raises(ConfigurationError, match=cause):
        read_links(content)
