"""Real Hive, HiveServer2, Pig, Sqoop and DistCp, on Hadoop 2.10."""

import json
import os
import socket
import sqlite3
import subprocess
import uuid
from contextlib import closing, suppress

import pytest

from connectors.config.reader import load_site_conf
from connectors.config.writer import write_settings
from connectors.launch import OutputDirectory, launch_command, substitute_output
from connectors.sandbox.ports import HOST, Ports
from connectors.yarn import Yarn
from simulator.hadoop.mapreduce.records import HIVE_SERVER
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive

SORT_MB = "mapreduce.task.io.sort.mb"
MAP_OPTIONS = "mapreduce.map.java.opts"
SETTINGS = {SORT_MB: "12", MAP_OPTIONS: "-Xmx300m -XX:TieredStopAtLevel=1"}
FAST_SETTINGS = {
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100",
    "yarn.app.mapreduce.am.command-opts": "-Xmx512m -XX:TieredStopAtLevel=1",
}
TABLE = "create external table if not exists lines (line string) location '{}';"
AUTHORIZATION = "org.apache.hadoop.hive.ql.security.authorization.plugin.sqlstd"


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    with start_sandbox("2.10") as environment:
        yield environment


@pytest.fixture(autouse=True)
def programs(front_ends, tmp_path, monkeypatch):
    """Put the front ends on PATH, with a metastore of this test's own."""
    hive_site = {
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{tmp_path}/metastore;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.async.log.enabled": "false",
        "hive.exec.local.scratchdir": str(tmp_path / "scratch"),
        "hive.server2.logging.operation.log.location": str(tmp_path / "logs"),
    }
    write_settings(front_ends / "hive-site.xml", hive_site)
    monkeypatch.setenv("PATH", str(front_ends), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hive_server(programs, tmp_path):
    """Yield the URL of a server that enforces its allow-list, and runs every query as `hive`."""
    port = Ports({}).get_port("hive")
    settings = {
        "hive.server2.thrift.bind.host": HOST,
        "hive.server2.thrift.port": port,
        "hive.server2.webui.port": 0,
        "hive.server2.enable.doAs": "false",
        "hive.security.authorization.enabled": "true",
        "hive.security.authorization.manager": f"{AUTHORIZATION}.SQLStdConfOnlyAuthorizerFactory",
    }
    subprocess.run("hadoop fs -chmod -R 777 /", shell=True, check=True)
    options = [word for pair in settings.items() for word in ("--hiveconf", "{}={}".format(*pair))]
    with (tmp_path / "server.log").open("w") as log:
        server = subprocess.Popen(
            ["hiveserver2", *options],
            env=os.environ | {"HADOOP_OPTS": "-DHADOOP_USER_NAME=hive"},
            stdout=log,
            stderr=log,
        )
    try:
        wait_until(lambda: is_listening(port) or server.poll() is not None, timeout_s=180)
        assert server.poll() is None, f"HiveServer2 exited: see {log.name}"
        yield f"jdbc:hive2://{HOST}:{port}"
    finally:
        server.kill()
        server.wait()


def is_listening(port):
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def run_once(command):
    """Return the command's jobs under SETTINGS, and the number of records that it wrote."""
    site = load_site_conf()
    tag = f"mrtune-{uuid.uuid4().hex}"
    output_directory = OutputDirectory(site, None, tag)
    with output_directory.allocate_path() as output:
        result = launch_command(
            site, substitute_output(command, output), SETTINGS | FAST_SETTINGS, tag
        )
        assert result.succeeded, result.tail
        assert [app.job_id for app in Yarn(site).list_applications(tag)] == result.job_ids
        return result.jobs, output_directory.compute_digest(output).records


def test_a_hive_query_of_two_stages_is_tuned(mrtune, small_files):
    query = (
        f"{TABLE.format(small_files)} insert overwrite directory '{{output}}' "
        "select word, count(*) as n from lines lateral view explode(split(line, ' ')) w as word "
        "group by word order by n, word"
    )

    process = mrtune("tune", "--runs", 3, "--repeatable", "--json", "--", "hive", "-e", query)

    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert {(len(run["job_ids"]), run["state"]) for run in result["runs"]} == {(2, "SUCCEEDED")}
    assert result["output"] == "equal"
    assert "mapreduce.job.reduces" in result["left_alone"]["set by job code"]
    trial = result["runs"][1]
    for job_id in trial["job_ids"]:
        recorded = json.loads(mrtune("inspect", job_id, "--json").stdout)["settings"]
        for key, value in trial["settings"].items():
            assert set(value.split()) <= set(recorded[key].split())


def test_beeline_gets_the_settings_on_the_allow_list_and_its_session_never_fails(
    small_files, hive_server, tmp_path
):
    site = load_site_conf()
    tag = f"mrtune-{uuid.uuid4().hex}"
    script = tmp_path / "query.sql"
    # Without `if not exists`, a second run of the script would fail.
    table = TABLE.format(small_files).replace(" if not exists", "")
    script.write_text(f"{table}\nselect count(distinct line) + 41 from lines;\n")
    connect = ["beeline", "-u", hive_server, "-n", "ann"]

    result = launch_command(site, [*connect, "--silent=true", "-f", str(script)], SETTINGS, tag)

    assert result.succeeded and "42" in result.tail, result.tail
    (job,) = result.jobs
    assert job.user == "hive"
    assert (job.conf[MAP_OPTIONS], job.conf[SORT_MB]) == (SETTINGS[MAP_OPTIONS], "100")
    assert job.pinned[SORT_MB] == HIVE_SERVER
    assert "mapreduce.reduce.memory.mb" not in job.pinned
    unfiltered_command = [*connect, "--hiveconf", f"{SORT_MB}=12", "-e", "select 1"]
    assert (
        "Cannot modify" in subprocess.run(unfiltered_command, capture_output=True, text=True).stderr
    )


def test_pig_job_gets_the_settings(small_files):
    script = (
        f"lines = load '{small_files}'; words = foreach lines generate flatten(TOKENIZE($0)); "
        "once = distinct words; store once into '{output}';"
    )
    (job,), records = run_once(["pig", "-e", script])
    assert records == 4
    assert SETTINGS.items() <= job.conf.items()


def test_sqoop_job_gets_the_settings(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("create table orders (id integer)")
        database.executemany("insert into orders values (?)", [(n,) for n in range(7)])
    source = ["--driver", "org.sqlite.JDBC", "--connect", f"jdbc:sqlite:{tmp_path}/shop.db"]
    command = ["sqoop", "import", *source, "--table", "orders", "-m", "1", "--bindir", "."]

    (job,), records = run_once([*command, "--target-dir", "{output}"])

    assert (records, job.maps) == (7, 1)
    assert SETTINGS.items() <= job.conf.items()


def test_distcp_job_gets_the_settings(small_files):
    (job,), records = run_once(["hadoop", "distcp", "-m", "1", small_files, "{output}"])
    assert records == 21
    assert SETTINGS.items() <= job.conf.items()
