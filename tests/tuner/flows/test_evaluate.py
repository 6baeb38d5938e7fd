"""The `flows evaluate` command, and the arguments of `flows control`."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from simulator.errors import ConfigurationError, UsageError
from tests.support.packets import ARP_PAYLOAD, build_frame, build_pcap, build_rule_frame
from tuner.cli.commands.flows import app


def run_flows(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def csv_trace(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("time,rule\n1,a\n2,b\n3,a\n")
    return path


def test_json_has_every_policy_and_the_published_method(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.flows.paper_method._PRETRAINING_START_COUNT", 1)
    frames = [build_frame(ARP_PAYLOAD), *map(build_rule_frame, [1, 2, 1, 3, 2, 1, 9])]
    path = tmp_path / "trace.pcap"
    path.write_bytes(build_pcap(frames)[:-5])
    result = run_flows("evaluate", path, "--capacity", 2, "--published", "3s", "--json")
    document = json.loads(result.stdout)
    assert (document["packets"], document["rules"], document["skipped"]) == (6, 3, 1)
    assert (document["packet_ins"]["lru"], document["packet_ins"]["belady"]) == (5, 3)
    assert {"dqn", "idle_timeout", "burst_lfu"} < document["packet_ins"].keys()
    assert document["published"]["packet_ins"]["start"] == 1
    assert document["cut_off"]
    assert "truncated" in result.stderr


def test_json_has_only_the_selected_policy(csv_trace):
    result = run_flows("evaluate", csv_trace, "--capacity", 1, "--policy", "lru", "--json")
    assert json.loads(result.stdout) == {
        "capacity": 1,
        "packets": 3,
        "rules": 2,
        "packet_ins": {"lru": 3},
        "skipped": 0,
        "cut_off": False,
    }


def test_text_fits_the_terminal(csv_trace):
    result = run_flows("evaluate", csv_trace, "--capacity", 1, "--policy", "LRU,belady")
    lines = result.stdout.splitlines()
    assert lines[-1].split()[:4] == ["belady", "2", "6,666.7", "-33.3"]
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("arguments", "error_type", "cause"),
    [
        ("evaluate paper --capacity 0", UsageError, "--capacity is from 1"),
        ("control --capacity 0", UsageError, "--capacity is from 1"),
        ("control --capacity 9 --policy belady", UsageError, "takes dqn, polled_lru; not"),
        ("evaluate paper --capacity 9 --policy mru", UsageError, "not 'mru'"),
        ("evaluate absent.csv --capacity 9", ConfigurationError, "absent.csv: No such file"),
    ],
)
def test_invalid_argument_error_names_the_cause(arguments, error_type, cause):
    with pytest.raises(error_type, match=cause):
        run_flows(*arguments.split())


@pytest.mark.parametrize("command", [["control"], ["evaluate", "trace.csv"]])
def test_missing_library_error_names_the_extra(command):
    program = (
        "import sys; sys.modules.update(os_ken=None, pyarrow=None, pcapy=None);"
        "from tuner.cli.main import main; main()"
    )
    arguments = [sys.executable, "-c", program, "flows", *command, "--capacity", "9"]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert result.returncode == 8
    assert "mrtune[networks]" in result.stderr
