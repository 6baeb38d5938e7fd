"""A client of the ResourceManager: the cluster's nodes and limits, and its applications."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from connectors.config import endpoints
from connectors.config.reader import SiteConf, parse_properties, read_properties
from connectors.http.addresses import get_host
from connectors.http.client import WebService
from connectors.http.errors import NotFoundError, RefusedError
from connectors.http.json_values import (
    get_object,
    get_objects,
    parse_float,
    parse_int,
    parse_string,
)
from connectors.local import host_info
from connectors.yarn_queues import DEFAULT_PARTITION, MaximumAllocation, find_queue
from simulator.errors import ClusterError, ConfigurationError
from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler, parse_version
from simulator.hadoop.conf_values import Conf
from simulator.hadoop.mapreduce.keys import JOB_NODE_LABEL
from simulator.hadoop.redaction import summarize_diagnostics

_API = "/ws/v1/cluster"

_NodeInfo = dict[str, Any]  # an entry of /ws/v1/cluster/nodes


@dataclass(frozen=True)
class Application:
    """A YARN application, as the ResourceManager reports it."""

    id: str
    type: str  # MAPREDUCE, TEZ, SPARK and so on
    state: str
    final_status: str  # SUCCEEDED is success; the state FINISHED is not
    memory_seconds: int | None  # MB-seconds as allocated, the ApplicationMaster's included
    diagnostics: str
    started_ms: int
    running_containers: int

    @property
    def job_id(self) -> str:
        return self.id.replace("application_", "job_")

    @property
    def finished(self) -> bool:
        return self.state in ("FINISHED", "FAILED", "KILLED")


class Yarn:
    """The REST API of the active ResourceManager of `site`."""

    def __init__(self, site: SiteConf) -> None:
        self._site = site
        self._service = WebService(*endpoints.get_resource_manager_endpoint(site))

    def fetch_cluster(self, queue: str | None = None) -> Cluster:
        """Return the cluster as a job in `queue` finds it. The default is the site's queue.

        Raises:
            ClusterError: No NodeManager is running in the queue's partition.
        """
        nodes = self._fetch_running_nodes()
        queue_name = queue or self._site.get("mapreduce.job.queuename") or "default"
        reply = self._service.get_json(f"{_API}/scheduler")
        job_queue = find_queue(get_object(reply, "scheduler", "schedulerInfo"), queue_name)
        capacity_conf = self._read_capacity_conf()
        partition = DEFAULT_PARTITION
        if job_queue.is_capacity:  # the other schedulers ignore node labels
            site_partition = self._site.get(JOB_NODE_LABEL)
            partition = site_partition or job_queue.get_default_partition(capacity_conf)
            nodes = self._select_partition(nodes, partition)

        hosts = {parse_string(node.get("nodeHostName")).lower() for node in nodes}
        # A remote single-node cluster calls its node "localhost" too.
        resource_manager_host = get_host(self._service.addresses[0])
        is_local = all(map(host_info.is_this_machine, [resource_manager_host, *hosts]))
        cores = host_info.count_usable_cores() if is_local else None
        node_counts = Counter(map(_get_node_size, nodes))
        node_classes = tuple(
            NodeClass(count, memory_mb, vcores, cores)
            for (memory_mb, vcores), count in sorted(node_counts.items())
        )
        partition_mb = sum(node.count * node.memory_mb for node in node_classes)
        queue_maximum = job_queue.get_maximum_allocation(capacity_conf)
        info = get_object(self._service.get_json(f"{_API}/info"), "clusterInfo")
        return Cluster(
            nodes=node_classes,
            scheduler=self._fetch_scheduler(capacity_conf, queue_maximum or MaximumAllocation()),
            racks=len({parse_string(node.get("rack")) for node in nodes}),
            queue_share=job_queue.get_share(partition, partition_mb),
            hosts=1 if is_local else len(hosts),
            hadoop_version=parse_version(parse_string(info.get("hadoopVersion"))) or None,
            queue_maximum_unknown=queue_maximum is None,
        )

    def list_applications(self, tag: str) -> list[Application]:
        """Return the applications that have `tag`, oldest first."""
        tag = tag.lower()
        reply = self._service.get_json(f"{_API}/apps", {"applicationTags": tag})
        # A standby's redirect can drop the query. Callers kill what they find, so filter again.
        applications = [
            _parse_application(info)
            for info in get_objects(reply, "apps", "app")
            if tag in parse_string(info.get("applicationTags")).lower().split(",")
        ]
        return sorted(applications, key=lambda app: list(map(int, re.findall(r"\d+", app.id))))

    def fetch_application(self, application_id: str) -> Application:
        """Return an application by its id, or by its job's.

        Raises:
            NotFoundError: The ResourceManager no longer keeps the application.
        """
        info = get_object(self._service.get_json(_get_application_path(application_id)), "app")
        if not info:
            raise NotFoundError(f"the ResourceManager does not know {application_id}")
        return _parse_application(info)

    def kill_application(self, application_id: str) -> None:
        """Request the kill, and do not wait. This does nothing to a finished application."""
        path = f"{_get_application_path(application_id)}/state"
        self._service.send("PUT", path, body={"state": "KILLED"})

    def _fetch_running_nodes(self) -> list[_NodeInfo]:
        nodes = [
            node
            for node in get_objects(self._service.get_json(f"{_API}/nodes"), "nodes", "node")
            if node.get("state") == "RUNNING" and _get_node_size(node)[0] > 0
        ]
        if not nodes:
            raise ClusterError(
                "the ResourceManager has no running NodeManager",
                "Check them with `yarn node -list -all`.",
            )
        return nodes

    def _select_partition(self, nodes: list[_NodeInfo], partition: str) -> list[_NodeInfo]:
        """Return the nodes on which a request for `partition` can be granted."""
        labels = {partition}
        if partition == DEFAULT_PARTITION and any(map(_get_node_label, nodes)):
            labels |= self._fetch_non_exclusive_labels()
        selected = [node for node in nodes if _get_node_label(node) in labels]
        if not selected:
            name = f"the partition {partition}" if partition else "the default partition"
            raise ClusterError(
                f"the ResourceManager has no running NodeManager in {name}",
                f"Check the queue's default-node-label-expression and {JOB_NODE_LABEL}.",
            )
        return selected

    def _fetch_non_exclusive_labels(self) -> set[str]:
        """Return the partitions that lend their idle nodes to the default one, from 2.8."""
        reply = self._service.get_json(f"{_API}/get-node-labels")
        labels = get_objects(get_object(reply, "nodeLabelsInfo") or reply, "nodeLabelInfo")
        return {
            parse_string(label.get("name"))
            for label in labels
            if parse_string(label.get("exclusivity")) == "false"
        }

    def _read_capacity_conf(self) -> Conf:
        """Return the properties of capacity-scheduler.xml, which /conf does not show."""
        path = self._site.directory / "capacity-scheduler.xml"
        return read_properties(path).values if path.is_file() else {}

    def _fetch_scheduler(self, capacity_conf: Conf, queue_maximum: MaximumAllocation) -> Scheduler:
        try:
            xml = self._service.get_body("/conf", "application/xml")
            server_conf: Conf = parse_properties(xml, "its /conf").values
        except RefusedError:  # some clusters show it to administrators only
            server_conf = self._site.values
        except ConfigurationError as error:
            raise ClusterError(f"cannot use the ResourceManager: {error}") from None
        scheduler = Scheduler.from_conf({**capacity_conf, **server_conf})
        # A queue's own maximum can only lower the cluster's.
        max_mb = queue_maximum.memory_mb or scheduler.maximum_mb
        max_vcores = queue_maximum.vcores or scheduler.maximum_vcores
        return replace(
            scheduler,
            maximum_mb=min(max_mb, scheduler.maximum_mb),
            maximum_vcores=min(max_vcores, scheduler.maximum_vcores),
        )


def _get_application_path(application_id: str) -> str:
    return f"{_API}/apps/{application_id.replace('job_', 'application_')}"


def _parse_application(info: dict[str, Any]) -> Application:
    memory_seconds = parse_float(info.get("memorySeconds"))
    return Application(
        id=parse_string(info.get("id")),
        type=parse_string(info.get("applicationType")),
        state=parse_string(info.get("state")),
        final_status=parse_string(info.get("finalStatus")),
        memory_seconds=None if memory_seconds is None else int(memory_seconds),
        diagnostics=summarize_diagnostics(parse_string(info.get("diagnostics"))),
        started_ms=parse_int(info.get("startedTime")),
        running_containers=parse_int(info.get("runningContainers")),
    )


def _get_node_size(node: _NodeInfo) -> tuple[int, int]:
    """Return the memory in MB and the vcores that `node` offers to containers."""
    memory_mb = parse_int(node.get("usedMemoryMB")) + parse_int(node.get("availMemoryMB"))
    vcores = parse_int(node.get("usedVirtualCores")) + parse_int(node.get("availableVirtualCores"))
    return memory_mb, vcores or NodeClass.vcores


def _get_node_label(node: _NodeInfo) -> str:
    """Return the node's only label. Some releases unwrap a list of one."""
    labels = node.get("nodeLabels")
    if isinstance(labels, list):
        return parse_string(labels[0]) if labels else DEFAULT_PARTITION
    return parse_string(labels)
