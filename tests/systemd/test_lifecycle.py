"""The shipped unit under a real systemd, beside a fake cluster that requires Kerberos."""

import base64
import re
import shlex

import gssapi
import pytest

from tests.support.fake_servers import serve_http_requests
from tests.support.service_host import (
    CONFIG_PATH,
    PUBLISHED_DIRECTORY,
    REPORT_DIRECTORY,
    is_healthy,
    start_service_host,
)
from tests.support.service_process import FakeCluster
from tests.support.stub_jobs import STUB_COMMAND, has_published_trial, parse_properties
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive

KEYTAB_PATH = "/etc/mrtune.keytab"
CONFIG = f"poll_seconds: 0.5\nreport_folder: {REPORT_DIRECTORY}\nkeytab: {KEYTAB_PATH}\n"
KRB5_CONFIG = """\
[libdefaults]
default_realm = TEST
[realms]
TEST = {
  kdc = 127.0.0.1
}
"""
KDC_SCRIPT = f"""
kdb5_util create -s -P test-only
for principal in mrtune HTTP/localhost; do kadmin.local addprinc -randkey $principal; done
kadmin.local ktadd -k {KEYTAB_PATH} mrtune
kadmin.local ktadd -k /etc/http.keytab HTTP/localhost
chmod 644 {KEYTAB_PATH}
krb5kdc
"""


def require_kerberos(cluster, keytab):
    """Return a request handler that answers as `cluster`, but only to the principal mrtune."""
    credentials = gssapi.Credentials(
        usage="accept", store={"keytab": f"FILE:{keytab}", "rcache": "none:"}
    )

    def answer_request(request):
        if "datanode" not in request.query:
            token = request.headers.get("Authorization", "").removeprefix("Negotiate ")
            if not token:
                return 401, b"", {"WWW-Authenticate": "Negotiate"}
            context = gssapi.SecurityContext(creds=credentials, usage="accept")
            context.step(base64.b64decode(token))
            assert str(context.initiator_name) == "mrtune@TEST"
        return cluster.answer(request.path, {"user.name": "mrtune", **request.query})

    return answer_request


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Return a host whose daemon has published a trial for one job."""
    with (
        start_service_host(tmp_path_factory.mktemp("container")) as host,
        FakeCluster(tmp_path_factory.mktemp("cluster")).serve() as cluster,
    ):
        host.write_file("/etc/krb5.conf", KRB5_CONFIG)
        host.write_file("/etc/krb5kdc/kdc.conf", "")
        host.run(KDC_SCRIPT)
        handler = require_kerberos(cluster, host.get_path("/etc/http.keytab"))
        with serve_http_requests(handler) as address:
            site_xml = (cluster.conf / "core-site.xml").read_text()
            site_xml = re.sub(r"127.0.0.1:\d+", address.replace("127.0.0.1", "localhost"), site_xml)
            for name in ("core-site.xml", "yarn-site.xml"):
                host.write_file(f"/etc/hadoop/conf/{name}", site_xml)
            host.install_without_starting()
            host.write_file(CONFIG_PATH, host.get_path(CONFIG_PATH).read_text() + CONFIG)
            host.run("systemctl enable --now mrtune")
            for number in (1, 2):
                command = f"mrtune-run --name stub -- {shlex.join(STUB_COMMAND)}"
                result = host.run(f"HADOOP_CONF_DIR=/etc/hadoop/conf {command}", "ann")
                conf = parse_properties(result.stdout)
                cluster.finish_job(number, age_s=300 - 100 * number, conf=conf)
            wait_until(
                lambda: has_published_trial(host.get_path(PUBLISHED_DIRECTORY)),
                description="the daemon publishes a trial",
            )
            yield host


@pytest.fixture
def reload_with(host):
    """Return a function that adds text to the configuration and reloads, until the test ends."""
    original_config = host.get_path(CONFIG_PATH).read_text()

    def reload_service(extra_config):
        host.write_file(CONFIG_PATH, original_config + extra_config)
        return host.run("systemctl reload mrtune", check=False)

    yield reload_service
    reload_service("")
    host.wait_until_healthy()


def test_the_units_restrictions_allow_the_search_the_report_and_kerberos(host):
    report = host.get_path(f"{REPORT_DIRECTORY}/index.html")
    wait_until(lambda: report.exists() and "stub" in report.read_text(), interval_s=1)
    host.wait_until_healthy()

    # A web server reads the report as a member of the daemon's group.
    host.run("useradd --groups mrtune web")
    host.run(f"test -r {REPORT_DIRECTORY}/index.html", user="web")
    assert host.run(f"test -r {REPORT_DIRECTORY}/index.html", "ann", check=False).returncode == 1
    assert host.run("ls /var/lib/mrtune", "ann", check=False).returncode != 0
    assert not re.findall(r"(?im)^(?:warning|error|traceback).*", host.read_journal())


def test_a_reload_applies_a_valid_file(host, reload_with):
    pid = host.get_unit_property("MainPID")

    assert reload_with("exclude_users: [ann]\n").returncode == 0

    wait_until(lambda: host.list_jobs()[0]["status"] == "excluded", interval_s=1)
    assert not has_published_trial(host.get_path(PUBLISHED_DIRECTORY))
    assert host.get_unit_property("MainPID") == pid


def test_a_reload_fails_on_an_invalid_file_and_the_daemon_continues(host, reload_with):
    pid = host.get_unit_property("MainPID")

    assert reload_with("max_trails: 3\n").returncode != 0

    wait_until(lambda: "max_trails" in host.read_journal(), interval_s=1)
    host.wait_for_polls()
    assert host.get_unit_property("MainPID") == pid
    assert host.get_unit_property("ActiveState") == "active"


@pytest.mark.parametrize(
    ("listen", "open_address", "closed_address"),
    [
        ("127.0.0.1:9747", "127.0.0.1:9747", "127.0.0.1:9746"),
        # The same port. The container's only interface is loopback.
        ("0.0.0.0:9746", "127.0.0.2:9746", "127.0.0.1:9747"),
    ],
)
def test_a_reload_moves_the_listen_address(host, reload_with, listen, open_address, closed_address):
    assert not is_healthy(open_address)

    assert reload_with(f"listen: {listen}\n").returncode == 0

    host.wait_until_healthy(open_address)
    wait_until(lambda: not is_healthy(closed_address))


@pytest.mark.parametrize(
    ("signal_name", "journal_text"),
    [("KILL", "Failed with result 'signal'"), ("STOP", "Failed with result 'watchdog'")],
)
def test_systemd_restarts_a_killed_or_hung_daemon(host, signal_name, journal_text):
    host.wait_for_polls()
    jobs = host.list_jobs()
    published_files = host.read_published_files()
    pid = host.get_unit_property("MainPID")

    host.run(f"kill -{signal_name} {pid}")

    host.wait_for_restart(pid, timeout_s=300)
    host.wait_for_polls()
    assert journal_text in host.read_journal()
    assert host.list_jobs() == jobs
    assert host.read_published_files() == published_files


def test_an_invalid_configuration_fails_the_start_without_a_restart_loop(host):
    config = host.get_path(CONFIG_PATH).read_text()
    host.run("systemctl stop mrtune")
    assert host.get_unit_property("Result") == "success"
    host.write_file(CONFIG_PATH, config + "max_trails: 3\n")
    try:
        assert host.run("systemctl start mrtune", check=False).returncode != 0
        assert host.get_unit_property("ExecMainStatus") == "3"
        assert host.get_unit_property("SubState") == "failed"
    finally:
        host.write_file(CONFIG_PATH, config)
        host.run("systemctl start mrtune")
