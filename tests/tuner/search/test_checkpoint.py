"""The agent's file: released ones still load, and unusable ones give one clear error."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from simulator.errors import ConfigurationError
from tests.support.directories import REPOSITORY_ROOT
from tuner.engines.mapreduce.search import AGENT_SPEC
from tuner.search.checkpoint import (
    Checkpoint,
    get_user_checkpoint_path,
    load_pretrained_network,
    save_checkpoint,
)
from tuner.search.q_network import ObservationLayout, initialize_network

RELEASED_AGENT_DIRECTORY = REPOSITORY_ROOT / "tests/released/0.4.0/agent"
RELEASED_LAYOUT = ObservationLayout(
    state_feature_count=244, action_feature_count=8, dimension_count=25
)


def assert_released_q_values(array_name):
    released = np.load(RELEASED_AGENT_DIRECTORY / "q_values.npz")
    network = load_pretrained_network(AGENT_SPEC, RELEASED_LAYOUT)
    q_values = network.compute_q_values(released["observations"])
    np.testing.assert_allclose(q_values, released[array_name], rtol=1e-4)


def test_the_shipped_agent_gives_the_q_values_of_0_4_0():
    assert_released_q_values("shipped_q_values")


def test_a_user_agent_of_0_4_0_overrides_the_shipped_one_and_gives_the_same_q_values():
    compressed = (RELEASED_AGENT_DIRECTORY / "agent.safetensors.gz").read_bytes()
    get_user_checkpoint_path(AGENT_SPEC).write_bytes(gzip.decompress(compressed))
    assert_released_q_values("q_values")


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: data[: len(data) // 2], id="truncated"),
        pytest.param(lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], id="bit flip"),
        pytest.param(lambda data: b"\x80\x04cos\nsystem\n.", id="pickle"),
        pytest.param(lambda data: safetensors.numpy.save({"a": np.zeros(1)}), id="no metadata"),
    ],
)
def test_a_corrupt_checkpoint_is_rejected_with_the_command_that_replaces_it(corrupt):
    data = corrupt(AGENT_SPEC.shipped_checkpoint.read_bytes())
    get_user_checkpoint_path(AGENT_SPEC).write_bytes(data)
    with pytest.raises(ConfigurationError, match=r"is corrupt.*`mrtune train`"):
        load_pretrained_network(AGENT_SPEC, RELEASED_LAYOUT)


def test_an_unreadable_checkpoint_is_reported_with_its_cause():
    get_user_checkpoint_path(AGENT_SPEC).mkdir()
    with pytest.raises(ConfigurationError, match="cannot be read: Is a directory"):
        load_pretrained_network(AGENT_SPEC, RELEASED_LAYOUT)


def test_a_checkpoint_for_another_feature_count_is_rejected():
    with pytest.raises(ConfigurationError, match="another shape"):
        load_pretrained_network(AGENT_SPEC, RELEASED_LAYOUT._replace(state_feature_count=245))


def test_a_checkpoint_of_another_format_is_rejected(mrtune):
    other_spec = replace(AGENT_SPEC, checkpoint_format="other")
    checkpoint = Checkpoint(initialize_network(RELEASED_LAYOUT, 0), {})
    save_checkpoint(other_spec, get_user_checkpoint_path(AGENT_SPEC), checkpoint)
    result = mrtune("tune", "--workload", "search")
    assert result.returncode == 3
    assert "features of another version" in result.stderr
    assert "mrtune train" in result.stderr
