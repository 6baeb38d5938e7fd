import json

import pytest

from connectors.config.reader import SiteConf
from connectors.http.errors import NotFoundError
from connectors.local import host_info
from connectors.yarn import Yarn
from simulator.errors import ClusterError
from simulator.hadoop.cluster import NodeClass
from tests.support.fake_servers import build_remote_error
from tests.support.history_files import render_conf_xml


def build_node(host, memory_mb=8192, state="RUNNING", rack="/a", **fields):
    used = {"usedMemoryMB": "1024", "usedVirtualCores": 1}
    free = {"availMemoryMB": memory_mb - 1024, "availableVirtualCores": 3}
    return {"nodeHostName": host, "state": state, "rack": rack, **used, **free, **fields}


@pytest.fixture
def start_yarn(serve, tmp_path):
    def start(**replies):
        replies = {
            "nodes": {"nodes": {"node": build_node("worker")}},
            "scheduler": {},
            "info": {"clusterInfo": {"hadoopVersion": "2.6.0-cdh5.16.2"}},
            "conf": render_conf_xml({"yarn.scheduler.minimum-allocation-mb": 512}).encode(),
            **replies,
        }
        missing = build_remote_error(404, "NotFoundException")
        values = {
            "yarn.resourcemanager.ha.enabled": "true",
            "yarn.resourcemanager.ha.rm-ids": "a,b",
            "yarn.resourcemanager.webapp.address.a": serve(lambda *_: b"This is standby RM"),
            "yarn.resourcemanager.webapp.address.b": serve(
                lambda path, _: replies.get(path.rpartition("/")[2], missing)
            ),
            "yarn.scheduler.minimum-allocation-mb": "2048",
        }
        return Yarn(SiteConf(values, frozenset(), tmp_path))

    return start


def test_the_cluster_has_its_running_nodes_and_the_servers_limits(start_yarn):
    nodes = [
        build_node("w1"),
        build_node("w1"),
        build_node("w2", 4096, rack="/b"),
        build_node("w3", state="LOST"),
    ]
    cluster = start_yarn(nodes={"nodes": {"node": nodes}}).fetch_cluster()
    assert cluster.nodes == (NodeClass(1, 4096, 4), NodeClass(2, 8192, 4))
    assert (cluster.racks, cluster.hosts, cluster.hadoop_version) == (2, 2, (2, 6, 0))
    assert (cluster.scheduler.minimum_mb, cluster.queue_share) == (512, 1)


def test_node_managers_on_this_machine_share_its_cores(start_yarn):
    cluster = start_yarn(
        nodes={"nodes": {"node": [build_node("localhost"), build_node("127.0.0.1")]}}
    ).fetch_cluster()
    assert (cluster.hosts, cluster.nodes) == (
        1,
        (NodeClass(2, 8192, 4, host_info.count_usable_cores()),),
    )


def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(host_info, "_CGROUPS", tmp_path)
    unlimited = host_info.count_usable_cores()
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert host_info.count_usable_cores() == unlimited
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert host_info.count_usable_cores() == 1


def test_a_capacity_queue_limits_one_user_to_a_multiple_of_its_guarantee(start_yarn, tmp_path):
    calculator = {"yarn.scheduler.capacity.resource-calculator": "DominantResourceCalculator"}
    (tmp_path / "capacity-scheduler.xml").write_text(render_conf_xml(calculator))
    leaf = {"queueName": "etl", "absoluteCapacity": 20, "absoluteMaxCapacity": 80}
    leaf |= {"userLimitFactor": "2.0", "maximumAllocation": {"memory": 4096}}
    parent = {"queueName": "prod", "queues": {"queue": leaf}}
    root = {"queueName": "root", "queues": {"queue": [parent]}}
    client = start_yarn(scheduler={"scheduler": {"schedulerInfo": root}})
    cluster = client.fetch_cluster("etl")
    assert client.fetch_cluster("root.prod.etl") == cluster
    assert (cluster.queue_share, cluster.scheduler.maximum_mb) == (0.4, 4096)
    assert cluster.scheduler.counts_vcores


@pytest.mark.parametrize("wrap", [lambda leaves: leaves, lambda leaves: {"queue": leaves}])
def test_a_fair_queue_is_limited_to_its_maximum(start_yarn, wrap):
    leaf = {"queueName": "root.default", "maxResources": {"memory": 2048}}
    root = {"rootQueue": {"queueName": "root", "childQueues": wrap([leaf])}}
    assert (
        start_yarn(scheduler={"scheduler": {"schedulerInfo": root}}).fetch_cluster().queue_share
        == 0.25
    )


@pytest.mark.parametrize("queue", ["root.users.ann", "root.users.on-demand"])
def test_a_fair_queue_is_limited_to_its_parents_maximum(start_yarn, queue):
    leaf = {"queueName": "root.users.ann", "maxResources": {"memory": 8192}}
    parent = {"queueName": "root.users", "maxResources": {"memory": 2048}, "childQueues": [leaf]}
    root = {"rootQueue": {"queueName": "root", "childQueues": [parent]}}
    client = start_yarn(scheduler={"scheduler": {"schedulerInfo": root}})
    assert client.fetch_cluster(queue).queue_share == 0.25


def build_capacity_reply(**leaf_fields):
    """Return the queues root.default and root.prod.etl, which has `leaf_fields`."""
    prod = {"queueName": "prod", "queues": {"queue": [{"queueName": "etl", **leaf_fields}]}}
    root = {"queueName": "root", "queues": {"queue": [{"queueName": "default"}, prod]}}
    return {"scheduler": {"schedulerInfo": root}}


def write_capacity_file(directory, settings):
    settings = {"queues": "default, prod", "prod.queues": "etl", **settings}
    conf = {f"yarn.scheduler.capacity.root.{key}": value for key, value in settings.items()}
    (directory / "capacity-scheduler.xml").write_text(render_conf_xml(conf))


def get_maximum(cluster):
    return cluster.scheduler.maximum_mb, cluster.scheduler.maximum_vcores


@pytest.mark.parametrize("queue", ["etl", "prod.etl", "root.prod.etl", "root.prod.on-demand"])
def test_a_fair_queue_limits_its_containers(start_yarn, queue):
    limit = {"maxContainerAllocation": {"memory": 3072, "vCores": 2}}
    etl = {"queueName": "root.prod.etl", **limit}
    default = {"queueName": "root.default"}
    prod = {"queueName": "root.prod", "childQueues": {"queue": [etl]}, **limit}
    root = {"rootQueue": {"queueName": "root", "childQueues": {"queue": [prod, default]}}}
    client = start_yarn(scheduler={"scheduler": {"schedulerInfo": root}})
    assert get_maximum(client.fetch_cluster(queue)) == (3072, 2)
    assert get_maximum(client.fetch_cluster()) == (8192, 4)


@pytest.mark.parametrize(
    "settings",
    [
        {"prod.etl.maximum-allocation-mb": 3072, "prod.etl.maximum-allocation-vcores": 2},
        {"prod.maximum-allocation-mb": 3072, "maximum-allocation-vcores": 2},
        {"prod.etl.maximum-allocation": "memory-mb=3Gi, vcores=2"},
    ],
)
def test_a_capacity_queues_unreported_maximum_is_read_from_its_file(start_yarn, tmp_path, settings):
    write_capacity_file(tmp_path, settings)
    cluster = start_yarn(scheduler=build_capacity_reply()).fetch_cluster("etl")
    assert get_maximum(cluster) == (3072, 2)
    assert not cluster.queue_maximum_unknown


def test_a_capacity_queues_maximum_is_unknown_without_a_file_that_has_the_queue(
    start_yarn, tmp_path
):
    client = start_yarn(scheduler=build_capacity_reply())
    assert client.fetch_cluster("etl").queue_maximum_unknown
    write_capacity_file(tmp_path, {"prod.queues": ""})
    assert client.fetch_cluster("etl").queue_maximum_unknown


@pytest.fixture
def labelled_cluster_replies():
    nodes = [
        build_node("plain", 4096),
        build_node("large", 65536, nodeLabels=["big"]),
        build_node("core", 2048, nodeLabels="shared"),
    ]
    labels = [{"name": "big", "exclusivity": "true"}, {"name": "shared", "exclusivity": "false"}]
    return {"nodes": {"nodes": {"node": nodes}}, "get-node-labels": {"nodeLabelInfo": labels}}


def test_a_queue_has_the_nodes_and_the_capacity_of_its_partition(
    start_yarn, labelled_cluster_replies
):
    capacities = [
        {"partitionName": "", "absoluteCapacity": 50, "absoluteMaxCapacity": 100},
        {"partitionName": "big", "absoluteCapacity": 30, "absoluteMaxCapacity": 100},
    ]
    scheduler = build_capacity_reply(
        defaultNodeLabelExpression="big",
        userLimitFactor=1,
        capacities={"queueCapacitiesByPartition": capacities},
    )
    client = start_yarn(scheduler=scheduler, **labelled_cluster_replies)
    labelled = client.fetch_cluster("etl")
    assert (labelled.nodes, labelled.queue_share) == ((NodeClass(1, 65536, 4),), 0.3)
    unlabelled = client.fetch_cluster("default")
    assert [node.memory_mb for node in unlabelled.nodes] == [2048, 4096]
    assert unlabelled.largest_container_mb == 4096


def test_an_unreported_default_label_is_read_from_the_queues_file(
    start_yarn, labelled_cluster_replies, tmp_path
):
    client = start_yarn(scheduler=build_capacity_reply(), **labelled_cluster_replies)
    write_capacity_file(tmp_path, {"prod.default-node-label-expression": "big"})
    assert client.fetch_cluster("etl").nodes == (NodeClass(1, 65536, 4),)
    write_capacity_file(tmp_path, {"prod.default-node-label-expression": "gpu"})
    with pytest.raises(ClusterError, match="no running NodeManager in the partition gpu"):
        client.fetch_cluster("etl")


def test_the_fair_scheduler_ignores_node_labels(start_yarn, labelled_cluster_replies):
    scheduler = {"scheduler": {"schedulerInfo": {"rootQueue": {"queueName": "root"}}}}
    client = start_yarn(scheduler=scheduler, **labelled_cluster_replies)
    assert client.fetch_cluster().node_count == 3


def test_site_files_are_used_where_the_servers_configuration_is_refused(start_yarn):
    assert start_yarn(conf=(403, b"admins only")).fetch_cluster().scheduler.minimum_mb == 2048


def test_only_applications_with_the_tag_are_listed_oldest_first(start_yarn):
    apps = [
        {"id": "application_1_10000", "applicationTags": "a,trial", "state": "RUNNING"},
        {"id": "application_1_9999", "applicationTags": "trial", "state": "KILLED"},
        {"id": "application_1_0001", "applicationTags": "trial-2"},
    ]
    applications = start_yarn(apps={"apps": {"app": apps}}).list_applications("Trial")
    assert [(app.job_id, app.finished, app.memory_seconds) for app in applications] == [
        ("job_1_9999", True, None),
        ("job_1_10000", False, None),
    ]


def test_a_resource_manager_without_applications_or_nodes_is_reported(start_yarn):
    client = start_yarn(apps={"apps": None}, nodes={"nodes": ""})
    assert client.list_applications("trial") == []
    with pytest.raises(NotFoundError):
        client.fetch_application("job_1_0001")
    with pytest.raises(ClusterError, match="no running NodeManager"):
        client.fetch_cluster()


def test_a_recorded_application_reply_is_parsed(start_yarn, samples):
    recorded = json.loads((samples / "rest/eagle/mrcompleteapp.json").read_text())["apps"]["app"][0]
    app = start_yarn(application_1_1={"app": recorded}).fetch_application("application_1_1")
    assert (app.id, app.type, app.finished) == (recorded["id"], "MAPREDUCE", True)
    assert app.memory_seconds == recorded["memorySeconds"]


@pytest.mark.parametrize("values", [{}, {"yarn.resourcemanager.webapp.address": "0.0.0.0:8088"}])
def test_an_address_left_at_its_default_names_the_setting(tmp_path, values):
    with pytest.raises(ClusterError, match=r"0\.0\.0\.0\. Set yarn\.resourcemanager\.webapp"):
        Yarn(SiteConf(values, frozenset(), tmp_path))
