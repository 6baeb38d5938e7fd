"""Real Open vSwitch bridges and hosts, in private network namespaces.

Nothing here touches the machine's network, or an Open vSwitch that it may be running.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

CONTROLLER_TCP_PORT = 6653  # on the loopback of the switches' namespace


@contextmanager
def open_network():
    """Yield a `VirtualNetwork`, and then remove all of it. Skip the test unless it runs as root."""
    if os.geteuid():
        pytest.skip("only root can create network namespaces for Open vSwitch")
    with ExitStack() as cleanup:
        yield VirtualNetwork(cleanup)


@dataclass(frozen=True)
class Host:
    namespace: str  # its interface there is eth0
    ip: str
    mac: str
    bridge: str
    port: int


class VirtualNetwork:
    """The bridges and the controller share one namespace, and each host has its own.

    A method's `host` selects that host's namespace instead of the switches'.
    """

    def __init__(self, cleanup):
        self.hosts = []
        self._cleanup = cleanup
        self._namespace_prefix = f"mrtune-{uuid.uuid4().hex[:8]}"
        self._port_counts = Counter()
        self._directory = Path(tempfile.mkdtemp(prefix="ovs"))  # short, as socket paths must be
        cleanup.callback(shutil.rmtree, self._directory)
        self._environment = os.environ | {
            f"OVS_{name}DIR": str(self._directory) for name in ("RUN", "DB", "LOG", "SYSCONF")
        }
        self._switch_namespace = self._add_namespace("switches")
        self.run_command("ovsdb-tool", "create")
        self.start_process("ovsdb-server", f"--remote=punix:{self._directory}/db.sock")
        wait_until((self._directory / "db.sock").exists, description="ovsdb-server to listen")
        self.run_vsctl("--retry", "--no-wait", "init")
        self.start_process("ovs-vswitchd", "--pidfile", "--disable-system")

    def run_command(self, *command, host=None, check=True, stdin=None):
        result = subprocess.run(
            self._wrap_command(command, host),
            env=self._environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and result.returncode), f"{command}: {result.stderr}"
        return result

    def start_process(self, *command, host=None):
        """Return a process that ends with the network. It has `stdout_path` and `stderr_path`."""
        stdout_path = self._directory / f"{uuid.uuid4().hex[:8]}.out"
        stderr_path = stdout_path.with_suffix(".err")
        with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr:
            process = subprocess.Popen(
                self._wrap_command(command, host),
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        process.stdout_path = stdout_path
        process.stderr_path = stderr_path
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def start_mrtune(self, *arguments):
        return self.start_process(Path(sys.executable).with_name("mrtune"), *arguments)

    def enter_namespace(self, host=None):
        """Return a context manager. Sockets and threads created in it stay in the namespace."""
        return _enter_namespace(self._get_namespace(host))

    def run_vsctl(self, *arguments):
        return self.run_command("ovs-vsctl", "--timeout=60", *arguments).stdout.strip()

    def run_ofctl(self, *arguments):
        return self.run_command("ovs-ofctl", "-O", "OpenFlow13", *arguments).stdout

    def list_rules(self, bridge):
        """Return a line for each rule, as ovs-ofctl prints it."""
        return self.run_ofctl("--no-stats", "dump-flows", bridge).splitlines()

    def add_bridge(self, name, datapath_id, table_size=None):
        """Add a bridge that tries the controller every second. A full table rejects rules."""
        arguments = f"""add-br {name}
            -- set bridge {name} datapath_type=netdev protocols=OpenFlow13 fail_mode=secure
            other-config:datapath-id={datapath_id:016x} other-config:disable-in-band=true
            controller=@controller
            -- --id=@controller create controller target="tcp:127.0.0.1:{CONTROLLER_TCP_PORT}"
            max_backoff=1000"""
        if table_size:
            arguments += f""" -- set bridge {name} flow_tables:0=@table
                -- --id=@table create flow_table flow_limit={table_size} overflow_policy=refuse"""
        self.run_vsctl(*arguments.split())

    def add_host(self, bridge):
        """Return a new host. The n-th has the address 10.0.0.n, and finds the others by ARP."""
        number = len(self.hosts) + 1
        host = Host(
            namespace=self._add_namespace(f"host{number}"),
            ip=f"10.0.0.{number}",
            mac=f"02:00:00:00:00:{number:02x}",
            bridge=bridge,
            port=self._allocate_port(bridge),
        )
        peer = f"eth0 address {host.mac} netns {host.namespace}"
        self._run_ip(f"link add {bridge}-{host.port} type veth peer {peer}")
        self._run_ip(f"address add {host.ip}/8 dev eth0", "link set eth0 up", host=host)
        # The userspace datapath would forward TCP segments whose checksums were never filled in.
        self.run_command("ethtool", "-K", "eth0", "tx", "off", host=host)
        self._attach_port(bridge, host.port)
        self.hosts.append(host)
        return host

    def add_static_arp_entries(self):
        commands = [f"neigh replace {host.ip} lladdr {host.mac} dev eth0" for host in self.hosts]
        for host in self.hosts:
            self._run_ip(*commands, host=host)

    def add_link(self, bridge, peer_bridge):
        """Connect two bridges, and return the port of each."""
        port = self._allocate_port(bridge)
        peer_port = self._allocate_port(peer_bridge)
        self._run_ip(f"link add {bridge}-{port} type veth peer {peer_bridge}-{peer_port}")
        self._attach_port(bridge, port)
        self._attach_port(peer_bridge, peer_port)
        return port, peer_port

    def set_link_state(self, bridge, port, is_up):
        """Set the state of a link. Both of its ends report the change."""
        self._run_ip(f"link set {bridge}-{port} {'up' if is_up else 'down'}")

    def ping(self, source, target, timeout_s=1):
        command = ("ping", "-c", 1, "-W", timeout_s, target.ip)
        return self.run_command(*command, host=source, check=False).returncode == 0

    def _add_namespace(self, name):
        namespace = f"{self._namespace_prefix}-{name}"
        subprocess.run(["ip", "netns", "add", namespace], check=True)
        self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", namespace], check=True)
        with _enter_namespace(namespace):  # IPv6 would send solicitations on every new link
            for setting in Path("/proc/sys/net/ipv6/conf").glob("*/disable_ipv6"):
                setting.write_text("1")
        subprocess.run(["ip", "-netns", namespace, "link", "set", "lo", "up"], check=True)
        return namespace

    def _allocate_port(self, bridge):
        self._port_counts[bridge] += 1
        return self._port_counts[bridge]

    def _attach_port(self, bridge, port):
        name = f"{bridge}-{port}"
        self.set_link_state(bridge, port, is_up=True)
        self.run_vsctl(
            "add-port", bridge, name, "--", "set", "interface", name, f"ofport_request={port}"
        )

    def _run_ip(self, *commands, host=None):
        self.run_command("ip", "-batch", "-", host=host, stdin="\n".join(commands) + "\n")

    def _get_namespace(self, host):
        return host.namespace if host else self._switch_namespace

    def _wrap_command(self, command, host):
        return ["ip", "netns", "exec", self._get_namespace(host), *map(str, command)]


@contextmanager
def _enter_namespace(namespace):
    with open("/proc/thread-self/ns/net") as original, open(f"/run/netns/{namespace}") as target:
        os.setns(target, os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(original, os.CLONE_NEWNET)
