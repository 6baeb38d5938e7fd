"""The sandbox's configuration: addresses and directories, and otherwise Apache's defaults.

Benchmarks take their baseline from it, so nothing here may change how fast a job runs.
"""

import shutil
from pathlib import Path

from connectors.config.writer import write_settings
from connectors.sandbox.hosts.plan import WORKER_MEMORY_MB, HostPlan, get_worker_host
from connectors.sandbox.layout import Layout
from connectors.sandbox.ports import HOST, Ports
from connectors.sandbox.processes import OWNER_VARIABLE

Sites = dict[str, dict[str, str]]

NAMENODE_WEB = "dfs.namenode.http-address"
RESOURCEMANAGER_WEB = "yarn.resourcemanager.webapp.address"
HISTORY_WEB = "mapreduce.jobhistory.webapp.address"
_HISTORY_DIRECTORY = "/tmp/hadoop-yarn/staging/history"
_DATA_NODE_ADDRESS_KEYS = (
    "dfs.datanode.address",
    "dfs.datanode.http.address",
    "dfs.datanode.ipc.address",
)
_DEFAULT_REPLICATION = 3
_FAIR_SCHEDULER = {
    "yarn.resourcemanager.scheduler.class": (
        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
    ),
    # Hadoop 3 takes the queue of a user called root for the root of all queues, and refuses it.
    "yarn.scheduler.fair.user-as-default-queue": "false",
}


def write_site_files(
    layout: Layout,
    ports: Ports,
    classpath: list[str],
    nodes: int,
    fair: bool = False,
    hosts: HostPlan | None = None,
) -> None:
    sites = _build_cluster_sites(layout, ports, ",".join(["$HADOOP_CONF_DIR", *classpath]))
    if fair:
        sites["yarn-site"] |= _FAIR_SCHEDULER
    if hosts:
        sites = _merge_sites(sites, _build_multi_host_sites(hosts))
    _write_conf_directory(layout.conf, sites)
    for number in range(1, nodes + 1):
        node_directory = layout.get_node_directory(number)
        host = get_worker_host(number) if hosts else HOST
        node_sites = _merge_sites(sites, _build_node_sites(node_directory, ports, host))
        if hosts:
            node_sites["hdfs-site"] |= _build_data_node_site(layout, ports, number)
        _write_conf_directory(node_directory / "conf", node_sites)


def _merge_sites(sites: Sites, overrides: Sites) -> Sites:
    return {name: values | overrides.get(name, {}) for name, values in sites.items()}


def _build_cluster_sites(layout: Layout, ports: Ports, classpath: str) -> Sites:
    return {
        "core-site": {
            "fs.defaultFS": f"hdfs://{ports.host}:{ports.get_port('fs.defaultFS')}",
            "hadoop.tmp.dir": str(layout.tmp),
        },
        "hdfs-site": {
            **ports.get_addresses(NAMENODE_WEB, *_DATA_NODE_ADDRESS_KEYS),
            # NodeManagers report this name, and maps are data-local only if the two agree.
            "dfs.datanode.hostname": "localhost",
            "dfs.namenode.name.dir": (layout.hdfs / "name").as_uri(),
            "dfs.datanode.data.dir": (layout.hdfs / "data").as_uri(),
            "dfs.replication": "1",
            # Blocks lost in a power failure must not keep HDFS in safe mode for ever.
            "dfs.namenode.safemode.threshold-pct": "0",
            "dfs.namenode.safemode.extension": "0",
        },
        "yarn-site": {
            **ports.get_addresses(
                RESOURCEMANAGER_WEB,
                "yarn.resourcemanager.address",
                "yarn.resourcemanager.admin.address",
                "yarn.resourcemanager.resource-tracker.address",
                "yarn.resourcemanager.scheduler.address",
            ),
            "yarn.resourcemanager.hostname": ports.host,
            "yarn.application.classpath": classpath,
            # The default is in /tmp, and shared by all who are or appear to be the same user.
            "yarn.node-attribute.fs-store.root-dir": (layout.tmp / "node-attribute").as_uri(),
            "yarn.nodemanager.hostname": ports.host,
            "yarn.nodemanager.aux-services": "mapreduce_shuffle",
            "yarn.nodemanager.resource.memory-mb": "8192",
            "yarn.nodemanager.vmem-check-enabled": "false",  # an idle JVM maps more than allowed
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
            "yarn.nodemanager.env-whitelist": (
                f"JAVA_HOME,HADOOP_CONF_DIR,PATH,LANG,TZ,{OWNER_VARIABLE}"
            ),
        },
        "mapred-site": {
            **ports.get_addresses(
                HISTORY_WEB, "mapreduce.jobhistory.address", "mapreduce.jobhistory.admin.address"
            ),
            "mapreduce.framework.name": "yarn",
            "mapreduce.application.classpath": classpath,
            "mapreduce.jobhistory.done-dir": f"{_HISTORY_DIRECTORY}/done",
            "mapreduce.jobhistory.intermediate-done-dir": f"{_HISTORY_DIRECTORY}/done_intermediate",
        },
        "capacity-scheduler": {
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": "100",
        },
    }


def _build_multi_host_sites(hosts: HostPlan) -> Sites:
    return {
        "hdfs-site": {"dfs.replication": str(min(hosts.worker_count, _DEFAULT_REPLICATION))},
        "yarn-site": {
            "yarn.nodemanager.resource.memory-mb": str(WORKER_MEMORY_MB),
            "yarn.resourcemanager.cluster-id": hosts.cluster_id,
        },
        # The default of 0.1 would let so small a cluster run only one job at a time.
        "capacity-scheduler": {"yarn.scheduler.capacity.maximum-am-resource-percent": "0.5"},
    }


def _build_data_node_site(layout: Layout, ports: Ports, number: int) -> dict[str, str]:
    host = get_worker_host(number)
    return {
        **{key: f"{host}:{ports.get_port(key)}" for key in _DATA_NODE_ADDRESS_KEYS},
        "dfs.datanode.hostname": host,
        "dfs.datanode.data.dir": (layout.hdfs / f"data-{number}").as_uri(),
    }


def _build_node_sites(directory: Path, ports: Ports, host: str) -> Sites:
    def get_port(key: str) -> int:
        return ports.get_port(f"{directory.name} {key}")

    addresses = ("address", "localizer.address", "webapp.address")
    return {
        "yarn-site": {
            **{f"yarn.nodemanager.{key}": f"{host}:{get_port(key)}" for key in addresses},
            "yarn.nodemanager.hostname": host,
            "yarn.nodemanager.local-dirs": str(directory / "local"),
            "yarn.nodemanager.log-dirs": str(directory / "logs"),
            # On Java 25, Hadoop 3.4's threads fall back on the process's user (HADOOP-19574).
            # The braces leave the variable to the container's shell.
            "yarn.nodemanager.admin-env.HADOOP_USER_NAME": "${USER}",
        },
        # In yarn-site.xml, mapred-default.xml would override it.
        "mapred-site": {"mapreduce.shuffle.port": str(get_port("shuffle"))},
    }


def _write_conf_directory(directory: Path, sites: Sites) -> None:
    directory.mkdir(parents=True)
    shutil.copyfile(Path(__file__).with_name("log4j.properties"), directory / "log4j.properties")
    for name, settings in sites.items():
        write_settings(directory / f"{name}.xml", settings)
