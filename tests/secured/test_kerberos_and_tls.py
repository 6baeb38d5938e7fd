import json
import logging
import os
import re
import subprocess
from dataclasses import replace

import pytest

from connectors.hdfs import Hdfs
from connectors.history.mapreduce.remote import fetch_job
from connectors.http import client, credentials, kerberos
from connectors.yarn import Yarn
from simulator.errors import ClusterError
from simulator.hadoop.mapreduce.keys import normalize_value
from tests.support.certificates import STORE_PASSWORD
from tests.support.secured_site import ADMIN
from tests.support.waiting import wait_until

pytestmark = pytest.mark.sandbox


def test_rest_api_returns_the_same_job_as_its_unreadable_file(cluster, log_in, job_id):
    log_in(ADMIN)
    from_file = fetch_job(cluster.site, job_id, 0)
    log_in("ann")
    with pytest.raises(client.RefusedError, match="Permission denied: user=ann"):
        Hdfs(cluster.site).list("/history/done")
    from_server = fetch_job(cluster.site, job_id, 0)

    def strip_file_only_fields(run):
        attempts = [a._replace(host="", locality="", input_done_ms=None) for a in run.attempts]
        conf = {key: normalize_value(value) for key, value in run.conf.items()}
        return replace(run, attempts=attempts, conf=conf)

    assert strip_file_only_fields(from_server) == strip_file_only_fields(from_file)
    assert from_server.complete
    assert from_server.pinned["mapreduce.task.io.sort.factor"] == "the command line"


@pytest.mark.parametrize("source", ["id", "cluster"])
def test_inspect_needs_only_kinit(log_in, job_id, mrtune, source):
    log_in("ann")
    result = mrtune("inspect", "--json", job_id if source == "id" else source)
    assert (result.returncode, result.stderr) == (0, "")
    assert job_id in [json.loads(line)["job_id"] for line in result.stdout.splitlines()]


def test_job_acl_denial_differs_from_a_missing_ticket(log_in, job_id, mrtune):
    log_in("bob")
    denied = mrtune("inspect", job_id)
    assert denied.returncode == 7
    assert "acl-view-job" in denied.stderr and "kinit" not in denied.stderr
    os.unlink(os.environ["KRB5CCNAME"])
    without_ticket = mrtune("inspect", job_id)
    assert without_ticket.returncode == 4
    assert "kinit" in without_ticket.stderr and "ACL" not in without_ticket.stderr


def test_keytab_renews_an_expired_ticket_and_a_cache_does_not(cluster, log_in):
    keytab = cluster.kdc.add_principals("shortlived", ticket_lifetime_s=6)
    log_in("shortlived")
    credentials.set_credentials(credentials.Credentials(keytab=keytab))
    yarn = Yarn(cluster.site)
    assert yarn.list_applications("none") == []
    log_in("shortlived")  # this ticket expires after the keytab's first one
    wait_until(lambda: subprocess.run(["klist", "-s"]).returncode)
    login_count = cluster.kdc.count_logins("shortlived")

    assert yarn.list_applications("none") == []
    assert cluster.kdc.count_logins("shortlived") > login_count
    credentials.set_credentials(None)
    with pytest.raises(client.LoginError, match=r"(?i)expired.*kinit"):
        Yarn(cluster.site).list_applications("none")


def test_keytab_login_uses_its_principal_and_keeps_the_users_cache(cluster, log_in):
    log_in("ann")
    credentials.set_credentials(
        credentials.Credentials("tuner", cluster.kdc.get_keytab_path("tuner"))
    )
    assert Hdfs(cluster.site).resolve_path("") == "/user/tuner"
    credentials.set_credentials(
        credentials.Credentials("bob", cluster.kdc.get_keytab_path("tuner"))
    )
    with pytest.raises(client.LoginError, match=r"tuner\.keytab fails"):
        Yarn(cluster.site).list_applications("none")
    credentials.set_credentials(None)
    assert kerberos.get_principal() == "ann@MRTUNE.TEST"


def test_private_ca_must_be_configured(cluster, log_in, monkeypatch, tmp_path):
    log_in("ann")
    without_truststore = replace(cluster.site, directory=tmp_path)
    with pytest.raises(ClusterError, match=r"not trusted.*MRTUNE_CA_FILE"):
        Yarn(without_truststore).fetch_cluster()
    monkeypatch.setenv("MRTUNE_CA_FILE", str(cluster.certificates.ca_file))
    assert Yarn(without_truststore).fetch_cluster().node_count == 1


def test_no_credential_is_logged(cluster, log_in, job_id, caplog, capfd):
    log_in("ann")
    with caplog.at_level(logging.DEBUG), Hdfs(cluster.site).open("first/part-m-00000") as file:
        assert len(file.read()) == 50 * 100
    log_text = caplog.text + "".join(capfd.readouterr())
    assert not re.search(rf"delegation|Negotiate|hadoop\.auth|{STORE_PASSWORD}", log_text)
