"""Kills a job on a real ResourceManager with Kerberos on RPC only, which is Hadoop's default."""

import os
import subprocess
import uuid

import pytest

from connectors.config.reader import load_site_conf, read_properties
from connectors.config.writer import write_settings
from connectors.http.client import RefusedError
from connectors.launch import KillFailedError, kill_tagged_launch
from connectors.sandbox.daemons import MAIN_CLASSES
from connectors.sandbox.distribution import find_distribution
from connectors.sandbox.layout import Layout
from connectors.sandbox.ports import Ports
from connectors.sandbox.processes import OWNER_VARIABLE, end_processes
from connectors.sandbox.shims import write_shims
from connectors.sandbox.site_files import write_site_files
from connectors.yarn import Yarn
from tests.support.kdc import REALM, Kdc
from tests.support.secured_site import ADMIN, FAST_STARTUP_JVM_OPTIONS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.sandbox


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Start a KDC and a ResourceManager, and log in as ann. Without nodes, no job finishes."""
    layout = Layout(tmp_path)
    ports = Ports({})
    distribution = find_distribution(lambda _: None, "3.5")
    for directory in (layout.bin, layout.logs, layout.tmp):
        directory.mkdir(parents=True)
    write_site_files(layout, ports, distribution.classpath, nodes=1)
    write_shims(layout, distribution)
    owner = {OWNER_VARIABLE: str(tmp_path)}
    try:
        kdc = Kdc(tmp_path, ports.get_port("kdc"), owner)
        kdc.add_principals(ADMIN)
        kdc.add_principals("ann")
        overrides = {
            "core-site.xml": {
                "fs.defaultFS": "file:///",
                "hadoop.security.authentication": "kerberos",
            },
            "yarn-site.xml": {
                "yarn.resourcemanager.principal": f"{ADMIN}@{REALM}",
                "yarn.resourcemanager.keytab": str(kdc.get_keytab_path(ADMIN)),
            },
            "mapred-site.xml": {"yarn.app.mapreduce.am.staging-dir": str(tmp_path / "staging")},
        }
        for name, settings in overrides.items():
            path = layout.conf / name
            write_settings(path, read_properties(path).values | settings)

        jvm_options = f"{FAST_STARTUP_JVM_OPTIONS} -Djava.security.krb5.conf={kdc.conf}"
        classpath = ":".join([str(layout.conf), *distribution.classpath])
        java = [*distribution.java.build_command(), *jvm_options.split(), "-cp", classpath]
        log_path = layout.get_log_path("resourcemanager")
        with log_path.open("wb") as log:
            server = subprocess.Popen(
                [*java, f"-Djava.io.tmpdir={layout.tmp}", MAIN_CLASSES["resourcemanager"]],
                env=owner,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: "to active state" in log_path.read_text() or server.poll(), 240)
        assert server.poll() is None, log_path.read_text()[-4000:]

        monkeypatch.setenv("PATH", str(layout.bin), prepend=os.pathsep)
        monkeypatch.setenv("HADOOP_CONF_DIR", str(layout.conf))
        monkeypatch.setenv("HADOOP_OPTS", jvm_options)
        monkeypatch.setenv("HADOOP_EXAMPLES_JAR", str(distribution.examples_jar))
        monkeypatch.setenv("KRB5_CONFIG", str(kdc.conf))
        monkeypatch.setenv("KRB5CCNAME", str(kdc.run_kinit("ann")))
        yield load_site_conf()
    finally:
        end_processes(tmp_path)


def test_job_is_killed_with_the_users_ticket_when_rest_refuses(site, tmp_path, monkeypatch):
    tag = f"mrtune-{uuid.uuid4().hex}"
    yarn = Yarn(site)
    command = ["hadoop", "jar", os.environ["HADOOP_EXAMPLES_JAR"], "teragen"]
    command += [f"-Dmapreduce.job.tags={tag}", "100", tmp_path / "output"]
    with subprocess.Popen(command) as client:
        wait_until(lambda: yarn.list_applications(tag) or client.poll() is not None)
        client.kill()
    (application,) = yarn.list_applications(tag)
    with pytest.raises(RefusedError):
        yarn.kill_application(application.id)

    with monkeypatch.context() as without_ticket:
        without_ticket.setenv("KRB5CCNAME", str(tmp_path / "no-ticket"))
        with pytest.raises(KillFailedError, match=application.id):
            kill_tagged_launch(site, tag)
    kill_tagged_launch(site, tag)

    assert yarn.fetch_application(application.id).state == "KILLED"
