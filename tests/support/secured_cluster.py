"""A real Hadoop cluster with Kerberos, TLS only, two NameNodes and two ResourceManagers."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

from connectors.config.reader import load_site_conf
from connectors.sandbox.daemons import MAIN_CLASSES
from connectors.sandbox.distribution import find_distribution
from connectors.sandbox.layout import Layout
from connectors.sandbox.ports import Ports
from connectors.sandbox.processes import OWNER_VARIABLE, end_processes
from connectors.sandbox.shims import write_shims
from tests.support.certificates import Certificates
from tests.support.kdc import Kdc
from tests.support.programs import run_program
from tests.support.secured_site import ADMIN, HA_IDS, write_secured_site
from tests.support.waiting import wait_until

_HA_ID_KEYS = {"namenode": "dfs.ha.namenode.id", "resourcemanager": "yarn.resourcemanager.ha.id"}
_STANDBY_LOG_LINES = {"resourcemanager": "IPC Server listener", "namenode": "standby state"}
_ADMIN_TOOLS = {
    "namenode": "org.apache.hadoop.hdfs.tools.DFSHAAdmin",
    "resourcemanager": "org.apache.hadoop.yarn.client.cli.RMAdminCLI",
}


def _get_peer_id(name):
    return HA_IDS[1 - HA_IDS.index(name)]


class SecuredCluster:
    """Its users are ann, bob and tuner. None of them is in the JobHistory Server's group."""

    def __init__(self, root):
        self.layout = Layout(root)
        self.active = {}
        self._daemons = {}

    def start(self):
        layout = self.layout
        ports = Ports({})
        # On Java 25, the threads of 3.4's ApplicationMaster forget the job's user (HADOOP-19574).
        self.distribution = find_distribution(lambda _: None, "3.5")
        for directory in (layout.bin, layout.logs, layout.tmp):
            directory.mkdir(parents=True)
        for webapp in ("hdfs", "datanode", "static"):
            (layout.run / "web/webapps" / webapp).mkdir(parents=True)
        self.certificates = Certificates(layout.root)
        self.kdc = Kdc(layout.root, ports.get_port("kdc"), {OWNER_VARIABLE: str(layout.root)})
        self.kdc.add_principals(ADMIN, "HTTP/localhost")
        for user in ("ann", "bob", "tuner"):
            self.kdc.add_principals(user)
        self._jvm_options = write_secured_site(
            layout, ports, self.distribution.classpath, self.kdc, self.certificates
        )
        write_shims(layout, self.distribution)
        self.site = load_site_conf(layout.conf)
        self._start_daemons()

    def stop(self):
        end_processes(self.layout.root)

    def log_in(self, user):
        """Run kinit for `user`, and return their environment. ssl-client.xml holds the CA."""
        return {
            "PATH": f"{self.layout.bin}:{os.environ['PATH']}",
            "JAVA_HOME": str(self.distribution.java.home),
            "HADOOP_CONF_DIR": str(self.layout.conf),
            "HADOOP_OPTS": self._jvm_options,
            "HADOOP_EXAMPLES_JAR": str(self.distribution.examples_jar),
            "KRB5_CONFIG": str(self.kdc.conf),
            "KRB5CCNAME": str(self.kdc.run_kinit(user)),
        }

    def run_shell(self, user, script):
        return run_program(["sh", "-ec", f"exec 2>&1; {script}"], env=self.log_in(user))

    def run_job(self, user, output, options=""):
        """Run a map-only job, and return its id. A secured shuffle needs the native library."""
        output_text = self.run_shell(
            user,
            f"hadoop jar $HADOOP_EXAMPLES_JAR teragen -Dmapreduce.job.ubertask.enable=true "
            f"-Dmapreduce.client.completion.pollinterval=300 {options} 100 {output}",
        )
        return re.search(r"Running job: (job_\d+_\d+)", output_text)[1]

    def fail_over(self, kind, while_both_standby=lambda: None):
        previous_id = self.active[kind]
        self._transition(kind, "Standby", previous_id)
        while_both_standby()
        self._transition(kind, "Active", _get_peer_id(previous_id))

    @contextmanager
    def kill_active(self, kind):
        """Kill the active server, yield a function that activates the standby, then restart it."""
        previous_id = self.active[kind]
        process = self._daemons.pop(f"{kind}-{previous_id}")
        process.kill()
        process.wait()
        yield lambda: self._transition(kind, "Active", _get_peer_id(previous_id), "--forceactive")
        self._start(kind, previous_id)
        self._wait_for_log_line(f"{kind}-{previous_id}", _STANDBY_LOG_LINES[kind])

    def _start_daemons(self):
        for name in HA_IDS:
            self._start("resourcemanager", name)
        self._run_java(
            MAIN_CLASSES["namenode"], f"-D{_HA_ID_KEYS['namenode']}=one", "-format", "-force"
        )
        shutil.copytree(self.layout.hdfs / "name-one", self.layout.hdfs / "name-two")
        for name in HA_IDS:
            self._start("namenode", name)
        self._start("datanode")
        self._start("nodemanager")
        for kind, log_line in _STANDBY_LOG_LINES.items():
            for name in HA_IDS:
                self._wait_for_log_line(f"{kind}-{name}", log_line)
            self._transition(kind, "Active", "two")  # so that the first one listed is standby
        self.run_shell(
            ADMIN,
            "hadoop fs -mkdir -p /history /user/ann; hadoop fs -chown ann /user/ann",
        )
        self._start("historyserver")
        self._wait_for_log_line("historyserver", "Instantiated HistoryClientService")
        self._wait_for_log_line("datanode", "Successfully sent block report")
        self._wait_for_log_line("nodemanager", "Registered with ResourceManager")

    def _transition(self, kind, state, name, *options):
        self._run_java(_ADMIN_TOOLS[kind], f"-transitionTo{state}", *options, name)
        self.active[kind] = name

    def _run_java(self, *arguments):
        run_program([*self._build_java_command(), *arguments], env=self.log_in(ADMIN))

    def _build_java_command(self):
        classpath = [
            str(self.layout.conf),
            *self.distribution.classpath,
            str(self.layout.run / "web"),
        ]
        flags = [*self._jvm_options.split(), "-Xmx512m", f"-Djava.io.tmpdir={self.layout.tmp}"]
        return [*self.distribution.java.build_command(), *flags, "-cp", ":".join(classpath)]

    def _start(self, kind, name=""):
        label = f"{kind}-{name}".rstrip("-")
        arguments = [f"-D{_HA_ID_KEYS[kind]}={name}"] if name else []
        with self.layout.get_log_path(label).open("wb") as log:
            self._daemons[label] = subprocess.Popen(
                [*self._build_java_command(), MAIN_CLASSES[kind], *arguments],
                cwd=self.layout.root,
                env={
                    "PATH": os.environ["PATH"],
                    "JAVA_HOME": str(self.distribution.java.home),
                    "HADOOP_CONF_DIR": str(self.layout.conf),
                    OWNER_VARIABLE: str(self.layout.root),
                },
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _wait_for_log_line(self, label, text):
        def is_logged():
            for name, process in self._daemons.items():
                assert process.poll() is None, self.layout.get_log_path(name).read_text()[-4000:]
            return text in self.layout.get_log_path(label).read_text()

        wait_until(is_logged, timeout_s=240, description=f"{label} logs {text!r}")
