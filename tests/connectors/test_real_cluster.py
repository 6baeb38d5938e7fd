"""History, HDFS and YARN against a real Hadoop, with one tiny job."""

import json
import subprocess
import uuid
from pathlib import Path

import pytest
import requests

from connectors.config.reader import load_site_conf
from connectors.hdfs import Hdfs
from connectors.history.mapreduce.directories import get_history_directories
from connectors.history.mapreduce.remote import fetch_job
from connectors.http import client
from connectors.local import host_info
from connectors.yarn import Yarn
from tests.support.waiting import wait_until

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def site(sandbox):
    return load_site_conf(Path(sandbox["HADOOP_CONF_DIR"]))


def test_sandbox_cluster_has_the_size_of_this_host(site):
    cluster = Yarn(site).fetch_cluster()
    assert (cluster.hosts, cluster.queue_share, cluster.hadoop_version[0]) == (1, 1, 3)
    assert (cluster.nodes[0].memory_mb, cluster.nodes[0].cores) == (
        8192,
        host_info.count_usable_cores(),
    )


def test_job_is_found_by_tag_id_and_path(sandbox, site, mrtune, tmp_path):
    tag = uuid.uuid4().hex
    conf = tmp_path / "mine.xml"
    conf.write_text('<configuration><property name="io.sort.factor" value="7"/></configuration>')
    command = f"""hadoop jar $HADOOP_EXAMPLES_JAR teragen -conf {conf} -Dmapreduce.job.tags={tag} \
        -Dmapreduce.job.maps=1 -Dmapreduce.job.ubertask.enable=true 100 /tmp/{tag}"""
    subprocess.run(command, shell=True, env=sandbox, check=True, capture_output=True)
    (app,) = Yarn(site).list_applications(tag)
    run = fetch_job(site, app.job_id)
    assert (app.type, run.complete, run.uber) == ("MAPREDUCE", True, True)
    assert run.attempts[0].counters["MAP_OUTPUT_RECORDS"] == 100
    for key in ("mapreduce.task.io.sort.factor", "mapreduce.job.ubertask.enable"):
        assert run.pinned[key] == "the command line"

    hdfs = Hdfs(site)
    assert sum(entry.size for entry in hdfs.list(f"/tmp/{tag}")) == 100 * 100
    by_id = mrtune("inspect", "--json", app.id, env=sandbox)
    assert json.loads(by_id.stdout)["runtime_s"] == run.runtime_s
    history = get_history_directories(site)[1].rpartition("/")[0]
    for source in ("cluster", f"hdfs://{history}"):
        assert run.job_id in mrtune("inspect", "--json", source, env=sandbox).stdout


def test_application_is_killed(site):
    """An application with an unmanaged ApplicationMaster starts no container."""
    apps = f"http://{site.values['yarn.resourcemanager.webapp.address']}/ws/v1/cluster/apps"
    with requests.Session() as session:
        session.trust_env = False
        session.params = {"user.name": client.get_user_name()}
        application_id = session.post(f"{apps}/new-application").json()["application-id"]
        body = {"application-id": application_id, "unmanaged-AM": True, "am-container-spec": {}}
        session.post(apps, json=body).raise_for_status()
    yarn = Yarn(site)
    yarn.kill_application(application_id)
    wait_until(lambda: yarn.fetch_application(application_id).finished)
    assert yarn.fetch_application(application_id).final_status == "KILLED"
