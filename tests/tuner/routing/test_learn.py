"""The `route learn` command."""

import json
import sys

import pytest
from typer.testing import CliRunner

from simulator.errors import MissingProgramError, UsageError
from tuner.cli.commands.route import app


@pytest.fixture
def learn_routes(tmp_path):
    links = tmp_path / "links.csv"
    links.write_text("source,target,cost\nA,1,1\n1,New York,1\nA,New York,5\n$x^$,東京,0\n")

    def run_command(*arguments, topology=links):
        command_line = ["learn", str(topology), *map(str, arguments)]
        return CliRunner().invoke(app, command_line, catch_exceptions=False).stdout

    return run_command


@pytest.mark.parametrize("mode", ["centralized", "distributed"])
def test_json_has_the_tables_and_the_unreachable_pairs(learn_routes, mode):
    result = json.loads(learn_routes("--mode", mode, "--json"))
    assert result["next_hop"]["A"] == {"1": "1", "New York": "1"}
    assert result["next_hop"]["東京"] == {"$x^$": "$x^$"}
    assert len(result["unreachable"]) == 12
    assert result["agreement"] == 1
    assert (result["phases"][0]["messages"] > 0) == (mode == "distributed")


@pytest.mark.parametrize(
    ("changes", "next_hop"),
    [
        (["New York, 1, down"], "New York"),
        (["1,New York,down", "1,New York,up"], "1"),
        (["A,New York,1.5"], "New York"),
        (["A,1,down", "A,New York,DOWN"], None),
    ],
)
def test_changes_are_applied_in_order(learn_routes, changes, next_hop):
    result = json.loads(learn_routes("--json", *(f"--change={change}" for change in changes)))
    assert result["next_hop"]["A"].get("New York") == next_hop
    assert [phase["agreement"] for phase in result["phases"]] == [1] * (1 + len(changes))


def test_change_to_a_directed_link_keeps_the_reverse_link(learn_routes, tmp_path):
    path = tmp_path / "pair.csv"
    path.write_text("a,b,1\nb,a,2\n")
    result = json.loads(learn_routes("--directed", "--change=a,b,down", "--json", topology=path))
    assert result["next_hop"] == {"a": {}, "b": {"a": "a"}}


def test_text_fits_the_terminal_and_shows_labels(learn_routes):
    change = '--change=Philadelphia,"Washington, DC",down'
    text = learn_routes("--mode=distributed", "--loss=0.2", "--delay=1", change, topology="savvis")
    assert "Router 0 (New York)\n  via 1 (Philadelphia) to 1\n" in text
    assert text.endswith("342 of 342 next hops agree with Dijkstra.\n")
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.filterwarnings("error::UserWarning")
def test_plot_shows_names_verbatim(learn_routes, tmp_path):
    learn_routes("--plot", tmp_path / "plot.svg", "--change=A,1,down")
    svg = (tmp_path / "plot.svg").read_text()
    assert all(text in svg for text in ("$x^$", "A - 1 down", "agree with Dijkstra"))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--change=A,1", "expected A,B,down"),
        ("--change=A,Z,down", "no router is named 'Z'"),
        ("--change=A,東京,down", "no link from A to 東京"),
        ("--change=A,1,-2", "negative"),
        ("--change=A,1,fail", "not down, up or a cost"),
        ("--loss=0.1", "need --mode distributed"),
        ("--loss=1", "from 0 to 0.9"),
        ("--plot=routes.txt", r"\.png"),
    ],
)
def test_invalid_argument_error_names_the_cause(learn_routes, argument, cause):
    with pytest.raises(UsageError, match=cause):
        learn_routes(argument)


def test_missing_library_error_names_the_extra(learn_routes, monkeypatch):
    monkeypatch.setitem(sys.modules, "topohub", None)
    with pytest.raises(MissingProgramError, match=r"mrtune\[networks\]"):
        learn_routes(topology="savvis")
