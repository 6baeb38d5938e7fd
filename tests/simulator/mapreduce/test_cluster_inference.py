"""The number of nodes that histories show."""

from dataclasses import replace

import pytest

from simulator.mapreduce.calibration.cluster_inference import count_nodes, infer_cluster
from tests.support.real_runs import load_first_job


def place_attempts(addresses, rack="/rack"):
    """Return a real run whose attempts ran on `addresses` in turn."""
    run = load_first_job("small-files")
    attempts = [
        attempt._replace(host=addresses[index % len(addresses)], rack=rack)
        for index, attempt in enumerate(run.attempts)
    ]
    return replace(run, attempts=attempts)


def list_addresses(count, prefix="worker", port=8041):
    return [f"{prefix}{index}:{port}" for index in range(count)]


def test_a_restart_between_runs_changes_nothing():
    same_ports = [place_attempts(list_addresses(4))] * 3
    new_ports = [place_attempts(list_addresses(4, port=port)) for port in (40001, 40002, 40003)]
    assert infer_cluster(new_ports) == infer_cluster(same_ports)
    assert infer_cluster(new_ports).node_count == 4


def test_earlier_short_lived_clusters_change_nothing():
    runs = [
        place_attempts(list_addresses(count, f"cluster{index}-"), rack=f"/rack{index}")
        for index, count in enumerate((4, 4, 12))
    ]
    assert infer_cluster(runs) == infer_cluster(runs[:1])


def test_the_largest_run_on_one_cluster_gives_its_size():
    addresses = list_addresses(9)
    runs = [place_attempts(addresses[:4]), place_attempts(addresses[3:])]
    assert infer_cluster(runs).node_count == 6


@pytest.mark.parametrize(
    ("attempts", "expected_count"),
    [
        pytest.param([("a:1", 0, 10), ("a:2", 20, 30)], 1, id="restart during the run"),
        pytest.param([("a:1", 0, 10), ("a:2", 5, 15)], 2, id="two NodeManagers on a host"),
        pytest.param([("a:1", 0, 10), ("a", 5, 15)], 1, id="attempt without a port"),
        pytest.param([("a", 0, 10), ("b:1", 20, 30)], 2, id="two hosts"),
        pytest.param([("[::1]:1", 0, 10), ("[::2]:1", 20, 30)], 2, id="IPv6"),
    ],
)
def test_nodes_of_one_run(attempts, expected_count):
    template = load_first_job("terasort").attempts[0]
    placed = [
        template._replace(host=host, start_ms=start_ms, finish_ms=finish_ms)
        for host, start_ms, finish_ms in attempts
    ]
    assert count_nodes(placed) == expected_count
