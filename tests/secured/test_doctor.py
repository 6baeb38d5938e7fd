import os

import pytest

from connectors.hdfs import Hdfs
from connectors.history.mapreduce.remote import fetch_job
from connectors.http import client
from tests.support.secured_site import ADMIN
from tuner.doctor import runner

pytestmark = pytest.mark.sandbox


@pytest.fixture
def doctor(monkeypatch):
    monkeypatch.setattr(runner, "TIMEOUT_S", 120)  # for a slow machine
    return lambda: {check.name: check for check in runner.run_checks(offline=False).checks}


def get_problem_statuses(checks):
    return {name: check.status for name, check in checks.items() if check.status != "ok"}


def test_an_ordinary_user_lacks_only_the_files(log_in, job_id, doctor):
    log_in("ann")
    checks = doctor()
    assert get_problem_statuses(checks) == {"history files": "warning"}
    for name in ("ResourceManager", "NameNode"):
        assert "is standby" in checks[name].detail and "TLS and Kerberos" in checks[name].detail


def test_without_a_ticket_the_fix_is_kinit(log_in, doctor):
    log_in("bob")
    os.unlink(os.environ["KRB5CCNAME"])
    failed = {name: check.fix for name, check in doctor().items() if check.status == "failed"}
    services = ("Kerberos", "ResourceManager", "history server", "NameNode")
    assert failed == dict.fromkeys(services, "Run `kinit`")


def test_the_grant_opens_old_and_new_jobs_for_reading_only(cluster, log_in, job_id, doctor):
    log_in("tuner")
    checks = doctor()
    assert get_problem_statuses(checks).keys() == {"job access", "home folder", "history files"}
    assert "acl-view-job" in checks["job access"].fix
    cluster.run_shell(ADMIN, "\n".join(checks["history files"].commands))

    assert doctor()["history files"].detail.endswith("through a DataNode too")
    for id in (job_id, cluster.run_job("ann", "after-the-grant")):
        assert fetch_job(cluster.site, id).user == "ann"  # from the file: her ACL denies REST
    with pytest.raises(client.RefusedError, match="Permission denied"):
        Hdfs(cluster.site).mkdir("/history/done/mine", 0o700)
