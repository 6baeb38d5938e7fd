"""Starts Hadoop's daemons and waits until they are ready."""

import os
import pwd
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import requests

from connectors.sandbox.distribution import Distribution
from connectors.sandbox.layout import Layout
from connectors.sandbox.processes import DAEMON_FLAG, OWNER_VARIABLE
from simulator.errors import ClusterError

MAIN_CLASSES = {
    "namenode": "org.apache.hadoop.hdfs.server.namenode.NameNode",
    "datanode": "org.apache.hadoop.hdfs.server.datanode.DataNode",
    "resourcemanager": "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    "historyserver": "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer",
    "nodemanager": "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
}
START_TIMEOUT_S = 180


def list_daemon_names(node_count: int, has_hosts: bool) -> list[str]:
    per_node = ("datanode", "nodemanager") if has_hosts else ("nodemanager",)
    numbered = [f"{name}-{number}" for number in range(1, node_count + 1) for name in per_node]
    return [name for name in MAIN_CLASSES if name not in per_node] + numbered


@dataclass
class DaemonStarter:
    layout: Layout
    distribution: Distribution
    urls: dict[str, str]
    worker_prefixes: list[list[str]] | None  # that run a command on each host, if there are several

    def __post_init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start_all(self, node_count: int) -> None:
        """Start each daemon once its dependencies are ready, since Hadoop's retries are slow."""
        # The HDFS daemons require these directories, and serve WebHDFS with empty ones.
        for webapp in ("hdfs", "datanode", "static"):
            (self.layout.run / "web/webapps" / webapp).mkdir(parents=True)
        names = list_daemon_names(node_count, bool(self.worker_prefixes))
        data_nodes = [name for name in names if name.startswith("datanode")]
        self._start_daemon("resourcemanager")
        self._format_hdfs_once()
        for name in ("namenode", *data_nodes):
            self._start_daemon(name)
        self._wait_until_ready("resourcemanager", lambda: self._count_active_nodes() >= 0)
        for number in range(1, node_count + 1):
            self._start_daemon(f"nodemanager-{number}")
        self._wait_until_ready(data_nodes[0], lambda: self._has_hdfs_storage(len(data_nodes)))
        self._start_daemon("historyserver")
        self._wait_until_ready("namenode", self._create_home_directory)
        self._wait_until_ready("nodemanager-1", lambda: self._count_active_nodes() == node_count)
        self._wait_until_ready(
            "historyserver", lambda: bool(self._request_json("historyserver", "ws/v1/history"))
        )

    def _format_hdfs_once(self) -> None:
        formatted = self.layout.hdfs / "formatted"
        if formatted.exists():
            return
        shutil.rmtree(self.layout.hdfs, ignore_errors=True)  # what a crashed format left
        if self._spawn_jvm("namenode", "-format", "-nonInteractive").wait():
            raise self._build_error("namenode", "could not format HDFS")
        formatted.touch()

    def _start_daemon(self, name: str) -> None:
        self._processes[name] = self._spawn_jvm(name)

    def _spawn_jvm(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        kind, _, number = name.partition("-")
        conf = self.layout.get_node_directory(int(number)) / "conf" if number else self.layout.conf
        prefix = self.worker_prefixes[int(number) - 1] if number and self.worker_prefixes else []
        java = self.distribution.java
        classpath = [str(conf), *self.distribution.classpath, str(self.layout.run / "web")]
        # Other inherited variables, such as HADOOP_USER_NAME, would affect every later job.
        environment = {key: os.environ[key] for key in ("PATH", "LANG", "TZ") if key in os.environ}
        environment |= {
            "CLASSPATH": ":".join(classpath),
            "JAVA_HOME": str(java.home),
            "HADOOP_CONF_DIR": str(conf),
            OWNER_VARIABLE: str(self.layout.root),
        }
        flags = [
            DAEMON_FLAG + name,
            "-Xmx1g",
            f"-Djava.io.tmpdir={self.layout.tmp}",
            f"-Dhadoop.log.dir={self.layout.logs}",
        ]
        with self.layout.get_log_path(name).open("ab") as log:
            return subprocess.Popen(
                [*prefix, *java.build_command(), *flags, MAIN_CLASSES[kind], *arguments],
                cwd=self.layout.root,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _wait_until_ready(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline:
            for started_name, process in self._processes.items():
                if process.poll() is not None:
                    raise self._build_error(started_name, f"exited with code {process.returncode}")
            try:
                if is_ready():
                    return
            except requests.RequestException, LookupError:
                pass  # not listening yet, or listening before it has the requested data
            time.sleep(0.3)
        raise self._build_error(name, f"was not ready after {START_TIMEOUT_S} s")

    def _build_error(self, name: str, problem: str) -> ClusterError:
        log = self.layout.get_log_path(name)
        lines = log.read_text(errors="replace").splitlines()
        causes = [line for line in lines if "Exception: " in line or "Error: " in line]
        cause = f" ({causes[-1].strip()})" if causes else ""
        return ClusterError(f"the sandbox's {name} {problem}{cause}", f"Its log is {log}")

    def _count_active_nodes(self) -> int:
        metrics = self._request_json("resourcemanager", "ws/v1/cluster/metrics")
        return int(metrics["clusterMetrics"]["activeNodes"])

    def _has_hdfs_storage(self, data_node_count: int) -> bool:
        query = "jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
        state = self._request_json("namenode", query)["beans"][0]
        # Storage is stale until its blocks are reported, and until then files look lost.
        has_all_nodes = state["NumLiveDataNodes"] == data_node_count
        return bool(has_all_nodes and state["CapacityTotal"] and not state["NumStaleStorages"])

    def _create_home_directory(self) -> bool:
        # Java takes the name from the account, whatever USER says.
        user = pwd.getpwuid(os.getuid()).pw_name
        request = f"webhdfs/v1/user/{user}?op=MKDIRS&user.name={user}"
        return bool(self._request_json("namenode", request, "PUT")["boolean"])

    def _request_json(self, daemon: str, path: str, method: str = "GET") -> Any:
        with requests.Session() as session:
            session.trust_env = False  # a proxy cannot reach this host's loopback
            session.headers["Accept"] = "application/json"
            response = session.request(method, f"{self.urls[daemon]}/{path}", timeout=10)
        response.raise_for_status()
        return response.json()
