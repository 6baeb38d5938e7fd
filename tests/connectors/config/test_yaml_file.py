from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from connectors.config.cluster_file import read_cluster
from connectors.config.yaml_file import load_yaml
from simulator.errors import ConfigurationError
from simulator.mapreduce.workloads.builtin import CLUSTER
from tests.support.json_strategies import replace_one_value
from tuner.service.config import Config

CLUSTER_DOCUMENT = {
    "nodes": [{"count": 2, "memory": "16GB", "speed": 1, "disk_read": 90, "network": "1Gb/s"}],
    "queue_share": "25%",
    "scheduler": {"minimum": 512, "counts_vcores": True},
}
CONFIG_DOCUMENT = {
    "listen": "localhost:1",
    "report_folder": "/reports",
    "allow": ["splits"],
    "ranges": {"mapreduce.task.io.sort.mb": [10, 100]},
    "exclude_hours": ["8-18"],
    "max_trials": 5,
}
YAML_FRAGMENTS = [
    *"\n \t\u00a0\0-:[]{},'\"?|%",
    *("nodes: ", "allow: ", "1", "0x", "&a ", "*a", "<<: ", "---", "2024-13-01"),
    *("!!int ", "!!bool ", "!!set ", "!!timestamp ", "!!binary ", "!!float "),
]
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 10}]\n" for level in range(12)
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("yaml") / "file.yaml"


def load_as_both_models(path):
    with suppress(ConfigurationError):
        read_cluster(path, CLUSTER)
    with suppress(ConfigurationError):
        load_yaml(path, Config)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"allow: splits\nlisten: [", "line 2: not valid YAML"),
        (b"allow: splits\n# caf\xe9", "line 2: not valid UTF-8. Save"),
        (b"allow: splits\n\x1b", r"line 2: not valid YAML: control character U\+001B"),
        (b"allow: splits\n\nmax_trial: 1", "line 3: max_trial: no such key. Did you mean max_tri"),
        (b"allow:\n- splits\n- all", "line 3: allow: takes"),
        (ALIAS_BOMB.encode(), "over 100,000 values"),
        (b"allow: &a [*a]", "over 100,000 values"),
        (b"#" * 2**21, "over 1 MB"),
    ],
    ids=range(8),
)
def test_error_names_the_file_the_line_and_the_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ConfigurationError, match=message) as raised:
        load_yaml(path, Config)
    assert str(raised.value).startswith(str(path))


def test_anchors_and_merge_keys_work(path):
    path.write_text("nodes:\n- &base {count: 2, memory: 8GB}\n- {<<: *base, count: 3}")
    assert [node_class.count for node_class in read_cluster(path, CLUSTER).nodes] == [2, 3]


@given(st.lists(st.sampled_from(YAML_FRAGMENTS), max_size=10).map("".join))
def test_any_text_gives_a_model_or_a_configuration_error(path, text):
    path.write_text(text)
    load_as_both_models(path)


@given(replace_one_value(CLUSTER_DOCUMENT) | replace_one_value(CONFIG_DOCUMENT))
def test_any_value_gives_a_model_or_a_configuration_error(path, document):
    path.write_text(yaml.safe_dump(document))
    load_as_both_models(path)
