"""Starts and stops the sandbox, and builds the environment of its clients."""

import os
import shutil
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, replace

from filelock import FileLock

from connectors.sandbox import site_files
from connectors.sandbox.daemons import list_daemon_names
from connectors.sandbox.distribution import find_distribution
from connectors.sandbox.hosts.namespaces import build_nsenter_command
from connectors.sandbox.hosts.plan import HostPlan, check_requirements
from connectors.sandbox.layout import Layout, require_plain_path
from connectors.sandbox.ports import Ports
from connectors.sandbox.processes import find_running_daemons
from connectors.sandbox.record import StartRecord
from connectors.sandbox.releases import (
    RELEASES,
    parse_release_name,
)
from connectors.sandbox.shims import write_shims
from connectors.sandbox.starter import remove_sandbox, start_daemons
from simulator.errors import ClusterError, UsageError

_RESTART_HINT = "Run `mrtune sandbox down` first."


@dataclass(frozen=True)
class Status:
    running: bool
    nodes: int
    daemons: dict[str, int | None]  # process ids; None for a daemon that does not run
    urls: dict[str, str]
    conf_dir: str
    log_dir: str
    hadoop: str
    scheduler: str
    hosts: HostPlan | None


def start_sandbox(
    nodes: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
    hadoop: str | None = None,
    scheduler: str | None = None,
    hosts: HostPlan | None = None,
) -> Status:
    """Start the sandbox. If it has lost a daemon, restart it with its previous options."""
    layout = Layout()
    hadoop = None if hadoop is None else parse_release_name(hadoop)
    require_plain_path(layout.root, "MRTUNE_HOME")
    with _create_lock(layout):
        current = get_status()
        if not current.running:
            previous = StartRecord.read(layout) if any(current.daemons.values()) else StartRecord()
            hosts = hosts or (None if nodes else previous.hosts)
            plan = StartRecord(
                nodes=hosts.worker_count if hosts else nodes or previous.nodes,
                hosts=hosts,
                hadoop=hadoop or previous.hadoop,
                scheduler=scheduler or previous.scheduler,
            )
            _prepare_and_start(plan, progress)
            return get_status()
        if hosts not in (None, current.hosts) or (nodes and current.hosts):
            options = current.hosts.format_options() if current.hosts else "one host"
            raise UsageError(f"the sandbox is running with {options}", _RESTART_HINT)
        for option, requested, running in (
            ("nodes", nodes, current.nodes),
            ("hadoop", hadoop and RELEASES[hadoop].version, current.hadoop),
            ("scheduler", scheduler, current.scheduler),
        ):
            if requested not in (None, running):
                raise UsageError(f"the sandbox is running with --{option} {running}", _RESTART_HINT)
        return current


def stop_sandbox() -> None:
    """Stop the daemons and their containers. HDFS and its job history are kept."""
    layout = Layout()
    with _create_lock(layout):
        remove_sandbox(layout)


def get_status() -> Status:
    layout = Layout()
    record = StartRecord.read(layout)
    pids = find_running_daemons(layout.root)
    daemons = {name: pids.get(name) for name in list_daemon_names(record.nodes, bool(record.hosts))}
    running = record.ready and all(daemons.values())
    urls = record.get_urls() if running else {}
    return Status(
        running=running,
        nodes=record.nodes,
        daemons=daemons,
        urls=urls,
        conf_dir=str(layout.conf),
        log_dir=str(layout.logs),
        hadoop=record.version,
        scheduler=record.scheduler,
        hosts=record.hosts,
    )


def get_environment() -> dict[str, str]:
    """Return this process's environment, changed so that Hadoop commands use the sandbox."""
    if not get_status().running:
        raise ClusterError("the sandbox is not running", "Start it with `mrtune sandbox up`.")
    layout = Layout()
    # mrtune's scripts go last, so that `mrtune` is found and the user's `python` is not shadowed.
    path = [str(layout.bin), os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")]
    inherited = {key: value for key, value in os.environ.items() if key != "YARN_CONF_DIR"}
    record = StartRecord.read(layout)
    if record.hosts:  # whose network reaches no proxy, and in whose namespaces the user is root
        inherited |= {"no_proxy": "*", "NO_PROXY": "*", "USER": "root", "LOGNAME": "root"}
    return {
        **inherited,
        **record.variables,
        "HADOOP_CONF_DIR": str(layout.conf),
        "MRTUNE_HOME": str(layout.root.parent),
        "PATH": os.pathsep.join(path),
    }


def build_client_prefix() -> list[str]:
    """Return the words that put a command on the sandbox's network; none with one host."""
    status = get_status()
    master_pid = status.daemons["resourcemanager"]
    return build_nsenter_command(master_pid) if status.hosts and master_pid else []


def _create_lock(layout: Layout) -> FileLock:
    layout.root.mkdir(mode=0o700, exist_ok=True)
    return FileLock(layout.root / "lock")


def _prepare_and_start(plan: StartRecord, progress: Callable[[str], None]) -> None:
    layout = plan.get_layout()
    if plan.hosts:
        check_requirements(plan.hosts)
    distribution = find_distribution(progress, plan.hadoop)
    progress("Starting HDFS, YARN and the JobHistory Server")
    remove_sandbox(layout)  # what a crash left running
    shutil.rmtree(layout.run, ignore_errors=True)
    for directory in (layout.bin, layout.logs, layout.tmp):
        directory.mkdir(parents=True, exist_ok=True)

    ports = Ports(StartRecord.read(layout).ports, plan.master_host)
    site_files.write_site_files(
        layout, ports, distribution.classpath, plan.nodes, plan.scheduler == "fair", plan.hosts
    )
    write_shims(layout, distribution)
    variables = {
        "JAVA_HOME": str(distribution.java.home),
        "HADOOP_EXAMPLES_JAR": str(distribution.examples_jar),
    }
    record = replace(plan, ports=ports.chosen, variables=variables, version=distribution.version)
    record.write(layout)
    start_daemons(layout, distribution, record)
    record.ready = True
    record.write(layout)
