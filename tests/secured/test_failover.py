import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from connectors.config import endpoints
from connectors.hdfs import Hdfs
from connectors.http import client
from connectors.sandbox.ports import Ports
from connectors.yarn import Yarn
from tests.support.waiting import wait_until

pytestmark = pytest.mark.sandbox

DAEMON = "ann/daemon"  # to Hadoop this is ann, who may see her own jobs


@pytest.fixture(autouse=True)
def long_failover_timeout(monkeypatch):
    monkeypatch.setattr(client, "FAILOVER_ROUND_COUNT", 200)


def test_request_waits_for_failover_from_a_killed_resourcemanager(cluster, log_in, job_id):
    log_in("ann")
    yarn = Yarn(cluster.site)
    before = yarn.fetch_application(job_id)
    with cluster.kill_active("resourcemanager") as activate_standby, ThreadPoolExecutor() as pool:
        poll = pool.submit(yarn.fetch_application, job_id)
        activate_standby()
        assert (poll.result().id, poll.result().final_status) == (before.id, "SUCCEEDED")


def test_file_is_read_after_a_namenode_failover(cluster, log_in, job_id):
    log_in("ann")
    hdfs = Hdfs(cluster.site)
    listed = hdfs.list("first")
    cluster.fail_over("namenode")
    assert hdfs.list("first") == listed
    with hdfs.open(listed[-1].path) as file:
        assert len(file.read()) == listed[-1].size > 0


@pytest.fixture
def daemon(cluster, tmp_path):
    """A daemon with a keytab and no ticket cache, whose tickets last six seconds."""
    keytab = cluster.kdc.add_principals(DAEMON, ticket_lifetime_s=6)
    listen = f"127.0.0.1:{Ports({}).get_port('health')}"
    config = tmp_path / "mrtune.yaml"
    config.write_text(
        f"{{keytab: {keytab}, ca_file: {cluster.certificates.ca_file}, listen: '{listen}', "
        f"poll_seconds: 2, hadoop_conf_dir: {cluster.layout.conf}}}"
    )
    kerberos_environment = {"KRB5_CONFIG": cluster.kdc.conf, "KRB5CCNAME": tmp_path / "none"}
    command = [Path(sys.executable).with_name("mrtune"), "daemon", "--config", config]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(
            command,
            env={**os.environ, **kerberos_environment, "MRTUNE_HOME": tmp_path / "state"},
            stderr=log,
        )
    process.log = tmp_path / "log"
    process.web = client.WebService("the daemon", [listen], "listen")
    try:
        wait_until(lambda: process.poll() or "metrics are at" in process.log.read_text())
        yield process
    finally:
        process.kill()
        process.wait()


def get_metric(daemon, name):
    return float(
        re.search(rf"(?m)^{re.escape(name)} (.+)", daemon.web.get_body("/metrics").decode())[1]
    )


@pytest.mark.exhaustive
def test_tune_and_the_daemon_see_each_job_once_across_a_failover(cluster, log_in, daemon, mrtune):
    log_in("ann")
    manager = client.WebService(*endpoints.get_resource_manager_endpoint(cluster.site))

    def list_job_ids(**query):
        listed = client.get_objects(manager.get_json("/ws/v1/cluster/apps", query), "apps", "app")
        return {app["id"].replace("application", "job") for app in listed}

    earlier_job_ids = list_job_ids()
    job = ["hadoop", "jar", cluster.distribution.examples_jar, "teragen"]
    job += ["-Dmapreduce.job.maps=1", "100", "{output}"]
    with ThreadPoolExecutor() as pool:
        tuning = pool.submit(mrtune, "tune", "--json", "--runs", 3, "--", *job)
        wait_until(lambda: tuning.done() or list_job_ids(states="RUNNING") - earlier_job_ids)
        # A reload makes the daemon ask the ResourceManager at once.
        cluster.fail_over("resourcemanager", lambda: daemon.send_signal(signal.SIGHUP))
    assert tuning.result().returncode == 0, tuning.result().stderr
    runs = json.loads(tuning.result().stdout)["runs"]
    assert {run["state"] for run in runs} == {"SUCCEEDED"}
    assert [id for run in runs for id in run["job_ids"]] == sorted(list_job_ids() - earlier_job_ids)

    read_metric = 'mrtune_histories_total{outcome="read"}'
    wait_until(lambda: get_metric(daemon, read_metric) >= len(list_job_ids()))
    all_read_time = time.time()
    wait_until(lambda: get_metric(daemon, "mrtune_last_look_timestamp_seconds") > all_read_time + 6)
    assert get_metric(daemon, read_metric) == len(list_job_ids())
    assert not re.search(r"Kerberos|delegation|Set aside|Skipped", daemon.log.read_text())
