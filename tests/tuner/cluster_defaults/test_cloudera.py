"""Against a fake: Cloudera Manager itself needs a licence."""

import copy
import itertools

import pytest

from connectors.cluster_defaults.cloudera import ClouderaManager
from connectors.cluster_defaults.cloudera_api import parse_base_url
from connectors.local.state_directory import ensure_state_directory
from simulator.errors import ClusterError, UsageError
from tests.support.cluster_defaults import (
    apply_change,
    roll_back_latest,
    run_until_killed,
)
from tests.support.fake_cloudera import (
    BASE_GROUP,
    CLUSTER,
    IPV4_FLAG,
    LOGIN,
    OTHER_GROUP,
    SAFETY_VALVE,
)
from tests.support.fake_servers import serve_http

SORT_MB_KEY = "mapreduce.task.io.sort.mb"
SORT_FACTOR_KEY = "mapreduce.task.io.sort.factor"
MIN_SPILLS_KEY = "mapreduce.map.combine.minspills"
MAP_OPTIONS_KEY = "mapreduce.map.java.opts"
SETTINGS = {
    SORT_MB_KEY: "200",
    SORT_FACTOR_KEY: "32",
    MIN_SPILLS_KEY: "2",
}  # set, left at its default, and unnamed
FOREIGN_PROPERTY = "<!-- ops --><property><name>db.password</name><value>hunter2</value></property>"


@pytest.fixture
def target(cloudera):
    return ClouderaManager(cloudera.url, LOGIN)


def snapshot_state(cloudera):
    return copy.deepcopy((cloudera.groups, cloudera.deployed))


def deploy_externally(cloudera, **values):
    cloudera.groups[BASE_GROUP] |= values
    cloudera.deployed = cloudera.generate_client_configs()


@pytest.mark.parametrize("valve", [{}, {SAFETY_VALVE: FOREIGN_PROPERTY}])
def test_values_reach_clients_and_unset_parameters_are_restored_as_unset(cloudera, target, valve):
    deploy_externally(cloudera, **valve)
    before = snapshot_state(cloudera)
    apply_change(target, SETTINGS)
    assert cloudera.deployed == {
        BASE_GROUP: before[1][BASE_GROUP] | SETTINGS,
        OTHER_GROUP: before[1][OTHER_GROUP],
    }
    assert cloudera.groups[BASE_GROUP]["io_sort_factor"] == "32"
    records = "".join(path.read_text() for path in ensure_state_directory().rglob("*.json"))
    assert MIN_SPILLS_KEY in records and "hunter2" not in records and LOGIN[1] not in records
    roll_back_latest()
    assert snapshot_state(cloudera) == before and cloudera.deployments == 2


def test_a_heap_goes_into_its_own_parameter_in_bytes(cloudera, target):
    flags = f"{IPV4_FLAG} -XX:TieredStopAtLevel=1"
    apply_change(target, {MAP_OPTIONS_KEY: f"{IPV4_FLAG} -Xmx825955249 -XX:TieredStopAtLevel=1"})
    assert cloudera.deployed[BASE_GROUP][MAP_OPTIONS_KEY] == f"{flags} -Xmx825955249"
    apply_change(target, {MAP_OPTIONS_KEY: f"{flags} -Xmx1639m"})
    assert cloudera.deployed[BASE_GROUP][MAP_OPTIONS_KEY] == f"{flags} -Xmx{1639 << 20}"


def test_a_key_in_the_valve_changes_there(cloudera, target):
    entry = f"<property><name>{SORT_MB_KEY}</name><value>%s</value></property>"
    deploy_externally(cloudera, **{SAFETY_VALVE: entry % 90})
    apply_change(target, {SORT_MB_KEY: "200"})
    assert cloudera.groups[BASE_GROUP] == {"io_sort_mb": "128", SAFETY_VALVE: entry % 200}


def test_nothing_is_written_over_pending_changes(cloudera, target):
    cloudera.core["fs.trash.interval"] = "0"
    before = snapshot_state(cloudera)
    with pytest.raises(ClusterError, match="undeployed"):
        apply_change(target, SETTINGS)
    assert snapshot_state(cloudera) == before


@pytest.mark.parametrize("group", [BASE_GROUP, OTHER_GROUP])
def test_a_concurrent_change_is_not_deployed(cloudera, target, group):
    groups, deployed = snapshot_state(cloudera)
    foreign_values = {"mapred_submit_replication": "2"}
    cloudera.hooks.append(("PUT", "config", lambda: cloudera.groups[group].update(foreign_values)))
    with pytest.raises(ClusterError, match=r"undeployed.*was rolled back"):
        apply_change(target, SETTINGS)
    groups[group] |= foreign_values
    assert snapshot_state(cloudera) == (groups, deployed)


def test_rollback_waits_for_pending_changes_and_keeps_them(cloudera, target):
    apply_change(target, SETTINGS)
    cloudera.groups[BASE_GROUP][SAFETY_VALVE] += FOREIGN_PROPERTY
    cloudera.groups[BASE_GROUP]["io_sort_mb"] = "333"
    before = snapshot_state(cloudera)
    with pytest.raises(ClusterError, match="undeployed"):
        roll_back_latest()
    assert snapshot_state(cloudera) == before
    deploy_externally(cloudera)
    assert roll_back_latest() == [SORT_MB_KEY]
    assert cloudera.groups[BASE_GROUP] == {"io_sort_mb": "333", SAFETY_VALVE: FOREIGN_PROPERTY}
    assert cloudera.deployed == cloudera.generate_client_configs()


@pytest.mark.slow
def test_apply_and_rollback_killed_at_any_step_are_rolled_back(cloudera):
    def connect_target():
        return ClouderaManager(cloudera.url, LOGIN)

    before = snapshot_state(cloudera)
    steps = {"Change.save_state", "WebService.send"}
    for step in itertools.count():
        was_killed = run_until_killed(lambda: apply_change(connect_target(), SETTINGS), steps, step)
        run_until_killed(lambda: roll_back_latest(), steps, step % 3)
        roll_back_latest()
        assert snapshot_state(cloudera) == before and not cloudera.polls_left, step
        if not was_killed:
            break
    assert step == 5


def test_a_write_that_someone_else_deployed_is_undone(cloudera, target):
    before = snapshot_state(cloudera)
    assert run_until_killed(
        lambda: apply_change(ClouderaManager(cloudera.url, LOGIN), SETTINGS), {"WebService.send"}, 0
    )
    deploy_externally(cloudera)
    roll_back_latest()
    assert snapshot_state(cloudera) == before


def test_a_failed_apply_is_rolled_back(cloudera, target):
    before = snapshot_state(cloudera)
    with pytest.raises(ClusterError, match=r"rejects .* io_sort_mb: above the maximum"):
        apply_change(target, {SORT_MB_KEY: "4096"})
    cloudera.hooks.append(("PUT", "config", lambda: (502, b"<html>Bad gateway</html>")))
    with pytest.raises(ClusterError, match=r"Cloudera Manager.*502"):
        apply_change(target, SETTINGS)
    assert snapshot_state(cloudera) == before and cloudera.deployments == 0
    cloudera.failing_deployments = 1
    with pytest.raises(ClusterError, match="only 3/4 steps"):
        apply_change(target, SETTINGS)
    assert snapshot_state(cloudera) == before and cloudera.deployments == 1


def test_a_redacted_valve_is_not_written_back(cloudera, target):
    valve = FOREIGN_PROPERTY.replace("hunter2", "REDACTED")
    deploy_externally(cloudera, **{SAFETY_VALVE: valve})
    with pytest.raises(ClusterError, match="redacts part"):
        apply_change(target, SETTINGS)
    assert cloudera.groups[BASE_GROUP][SAFETY_VALVE] == valve


def test_the_cluster_is_never_guessed(cloudera):
    cloudera.clusters.insert(0, "staging")
    with pytest.raises(UsageError, match="--cm-cluster: 'staging', 'Cluster 1'"):
        ClouderaManager(cloudera.url, LOGIN)
    assert OTHER_GROUP in ClouderaManager(cloudera.url, LOGIN, CLUSTER).list_notes()[0]
    cloudera.clusters.clear()
    with pytest.raises(ClusterError, match="no cluster"):
        ClouderaManager(cloudera.url, LOGIN)


def test_a_wrong_login_server_or_archive_is_named(cloudera, target):
    with pytest.raises(ClusterError, match="MRTUNE_CM_PASSWORD"):
        ClouderaManager(cloudera.url, (LOGIN[0], "wrong"))
    with (
        serve_http(lambda *_: b"<html>Welcome</html>") as other,
        pytest.raises(ClusterError, match="not a version"),
    ):
        ClouderaManager(f"http://{other}", LOGIN)
    cloudera.hooks.append(("GET", "clientConfig", lambda: b"<html>Log in</html>"))
    with pytest.raises(ClusterError, match="no usable client configuration"):
        target.load_site_conf()


def test_base_url_is_normalized():
    assert parse_base_url("cm.example") == "https://cm.example:7183"
    assert parse_base_url(" http://cm.example:80/cmf/home") == "http://cm.example:80"
    for text in ("https://admin:hunter2@cm.example", "ftp://cm.example", "cm.example:port"):
        with pytest.raises(UsageError) as error:
            parse_base_url(text)
        assert "hunter2" not in str(error.value)
