import ipaddress
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
import requests

from connectors.sandbox import java, start_sandbox
from connectors.sandbox.distribution import find_distribution
from simulator.errors import MissingProgramError
from tests.support.waiting import wait_until


def read_setting(conf, site, key):
    return ElementTree.parse(Path(conf, site)).findtext(f"property[name='{key}']/value")


def get_json(url):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=30).json()


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def private_sandbox(mrtune, tmp_path_factory):
    """Yield a function that runs `mrtune sandbox` in a state directory of this module."""
    env = {"MRTUNE_HOME": str(tmp_path_factory.mktemp("private_sandbox"))}

    def run_subcommand(*args):
        result = mrtune("sandbox", *args, env=env)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) if "--json" in args else result.stdout

    yield run_subcommand
    run_subcommand("down")


@pytest.mark.sandbox
def test_two_ups_at_once_start_one_sandbox_of_two_nodes(private_sandbox):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: private_sandbox("up", "--nodes", 2, "--json"), range(2))

    assert first == second == private_sandbox("up", "--json")
    metrics = get_json(f"{first['urls']['resourcemanager']}/ws/v1/cluster/metrics")[
        "clusterMetrics"
    ]
    assert (metrics["activeNodes"], metrics["totalMB"]) == (2, 2 * 8192)


@pytest.mark.sandbox
def test_a_job_runs_as_the_user_that_it_names(private_sandbox):
    private_sandbox("up")
    job = (
        "hadoop fs -mkdir /open; hadoop fs -chmod 777 /open; export HADOOP_USER_NAME=bob; "
        "hadoop jar $HADOOP_EXAMPLES_JAR teragen -Dmapreduce.job.ubertask.enable=true "
        "-Dyarn.app.mapreduce.am.staging-dir=/open "
        "-Dmapreduce.jobhistory.intermediate-done-dir=/open/history 100 /open/out; "
        "hadoop fs -stat %u /open/out/_SUCCESS"
    )
    assert private_sandbox("exec", "--", "sh", "-ec", job).split()[-1] == "bob"


@pytest.mark.sandbox
@pytest.mark.exhaustive
def test_up_after_a_crash_ends_orphans_and_keeps_files_and_history(private_sandbox, tmp_path):
    before = private_sandbox("up", "--json")
    mapper = tmp_path / "mapper.sh"
    mapper.write_text(
        f"setsid sleep 600 </dev/null >/dev/null 2>&1 &\necho $! >{tmp_path}/orphan\ncat\n"
    )
    job = (
        "echo kept | hdfs dfs -put - input && mapred streaming -D mapreduce.job.maps=1 "
        f"-input input -output output -mapper 'sh {mapper}' -numReduceTasks 0"
    )
    private_sandbox("exec", "--", "sh", "-c", job)
    orphan = int((tmp_path / "orphan").read_text())
    assert is_alive(orphan)

    killed_pids = [pid for name, pid in before["daemons"].items() if name != "resourcemanager"]
    for pid in killed_pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, killed_pids)))
    assert not private_sandbox("status", "--json")["running"]
    after = private_sandbox("up", "--json")

    assert not is_alive(orphan)
    assert not is_alive(before["daemons"]["resourcemanager"])
    assert (after["urls"], after["nodes"]) == (before["urls"], before["nodes"])
    assert private_sandbox("exec", "--", "hadoop", "fs", "-cat", "output/part-*").split() == [
        "kept"
    ]
    jobs = get_json(f"{after['urls']['historyserver']}/ws/v1/history/mapreduce/jobs")["jobs"]["job"]
    assert [job["state"] for job in jobs] == ["SUCCEEDED"]


@pytest.mark.sandbox
def test_down_stops_only_its_own_daemons(private_sandbox, sandbox, mrtune):
    daemons = private_sandbox("up", "--json")["daemons"]
    similar_command = ["sh", "-c", "read line", "-Dmrtune.daemon=namenode"]
    with subprocess.Popen(similar_command, stdin=subprocess.PIPE) as unrelated_process:
        private_sandbox("down")
        assert unrelated_process.poll() is None

    assert not any(map(is_alive, daemons.values()))
    assert not private_sandbox("status", "--json")["running"]
    assert json.loads(mrtune("sandbox", "status", "--json", env=sandbox).stdout)["running"]


@pytest.mark.sandbox
def test_only_the_shuffle_port_listens_beyond_loopback(sandbox, mrtune):
    daemons = json.loads(mrtune("sandbox", "status", "--json", env=sandbox).stdout)["daemons"]
    exposed = {
        connection.laddr.port
        for pid in daemons.values()
        for connection in psutil.Process(pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
        and not ipaddress.ip_address(connection.laddr.ip).is_loopback
    }

    nodes = Path(sandbox["HADOOP_CONF_DIR"]).parent.glob("node-*/conf")
    assert exposed == {
        int(read_setting(n, "mapred-site.xml", "mapreduce.shuffle.port")) for n in nodes
    }


@pytest.mark.sandbox
def test_exec_passes_the_exit_code_and_signals_through(sandbox, mrtune):
    def execute(*command):
        return mrtune("sandbox", "exec", "--", *command, env=sandbox)

    result = execute("sh", "-c", 'test -f "$HADOOP_EXAMPLES_JAR" && command -v mrtune; exit 42')
    assert result.returncode == 42
    assert result.stdout.endswith("/mrtune\n")
    assert execute("sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE
    assert execute("no-such-program").returncode == 8


@pytest.mark.sandbox
def test_shims_read_the_configuration_named_when_they_are_called(sandbox, tmp_path):
    def run_hadoop(*args, **variables):
        return subprocess.check_output(["hadoop", *args], env=sandbox | variables, text=True)

    conf = tmp_path / "edited copy"
    conf.mkdir()
    (conf / "core-site.xml").write_text("<configuration/>")
    (tmp_path / "local").write_text("not in HDFS")

    assert run_hadoop("fs", "-cat", tmp_path / "local", HADOOP_CONF_DIR=conf) == "not in HDFS"
    classpath = (
        run_hadoop("--config", conf, "classpath", HADOOP_CLASSPATH="a.jar").strip().split(":")
    )
    assert (classpath[0], classpath[-1]) == (str(conf), "a.jar")


@pytest.mark.sandbox
@pytest.mark.parametrize("change", ["--nodes=16", "--hadoop=3.5", "--scheduler=fair"])
def test_up_refuses_to_change_a_running_sandbox(sandbox, mrtune, change):
    result = mrtune("sandbox", "up", change, env=sandbox)
    assert result.returncode == 2
    assert "mrtune sandbox down" in result.stderr


def write_fake_java(directory, version):
    (directory / "java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    (directory / "java").chmod(0o755)


@pytest.mark.parametrize(
    ("java", "cause", "fix"),
    [
        (None, "no Java", "openjdk-25"),
        ("1.8.0_402", "is Java 8", "openjdk-25"),
        ("26", "is Java 26", "openjdk-25"),
        ("25.0.3", "Maven", "install maven"),
        ("17.0.15", "Maven", "install maven"),
    ],
)
def test_a_missing_program_is_named_with_its_install_command(mrtune, tmp_path, java, cause, fix):
    if java:
        write_fake_java(tmp_path, java)
    env = {"PATH": tmp_path, "XDG_CACHE_HOME": tmp_path, "JAVA_HOME": "", "HADOOP_HOME": ""}

    result = mrtune("sandbox", "up", env=env)

    assert result.returncode == 8
    assert cause in result.stderr
    assert fix in result.stderr


def test_java_25_runs_an_installed_hadoop_only_from_3_4_3_on(tmp_path, monkeypatch):
    write_fake_java(tmp_path, "25.0.3")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("JAVA_HOME", "")

    def find_installed(version):
        for jar in ("mapreduce/hadoop-mapreduce-examples", "tools/lib/hadoop-streaming"):
            file = tmp_path / version / f"share/hadoop/{jar}-{version}.jar"
            file.parent.mkdir(parents=True)
            file.touch()
        monkeypatch.setenv("HADOOP_HOME", str(tmp_path / version))
        return find_distribution(print)

    assert find_installed("3.4.3").java.version == 25
    with pytest.raises(MissingProgramError, match=r"is Java 25.*openjdk-17"):
        find_installed("3.4.2")


def test_a_hadoop_home_without_hadoop_is_refused(mrtune, tmp_path):
    result = mrtune("sandbox", "up", env={"HADOOP_HOME": tmp_path})
    assert result.returncode == 3
    assert "HADOOP_HOME" in result.stderr


def test_a_state_directory_with_a_space_is_refused(mrtune, tmp_path):
    result = mrtune("sandbox", "up", env={"MRTUNE_HOME": tmp_path / "my state"})
    assert result.returncode == 3
    assert "Set MRTUNE_HOME" in result.stderr


def test_without_a_sandbox_down_is_harmless_and_exec_says_how_to_start_one(mrtune):
    assert mrtune("sandbox", "down").returncode == 0
    result = mrtune("sandbox", "exec", "--", "true")
    assert result.returncode == 4
    assert "mrtune sandbox up" in result.stderr


def test_an_unknown_release_is_refused_with_the_known_ones(mrtune):
    result = mrtune("sandbox", "up", "--hadoop", "2.1")
    assert result.returncode == 2
    assert "2.10.2" in result.stderr and "HADOOP_HOME" in result.stderr


def test_hadoop_2_without_java_8_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setattr(java, "SYSTEM_JAVAS", tmp_path)
    for name, value in {"PATH": tmp_path, "XDG_CACHE_HOME": tmp_path, "JAVA_HOME": ""}.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(MissingProgramError, match="openjdk-8"):
        start_sandbox(hadoop="2.10.2")


def test_record_of_release_0_1_is_read(mrtune, tmp_path):
    (tmp_path / "sandbox").mkdir()
    record = {"ready": True, "nodes": 3, "ports": {}, "variables": {}}
    (tmp_path / "sandbox/record.json").write_text(json.dumps(record))
    status = json.loads(mrtune("sandbox", "status", "--json", env={"MRTUNE_HOME": tmp_path}).stdout)
    assert (status["nodes"], status["hadoop"], status["scheduler"]) == (3, "3.4.2", "capacity")
