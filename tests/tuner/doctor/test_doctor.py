"""The doctor on site files and servers with errors. tests/secured has it on a real cluster."""

import json
import socket
import threading
from contextlib import ExitStack

import pytest

from connectors.config.writer import write_settings
from tests.support.fake_servers import serve_http
from tuner.doctor import runner

RM = "yarn.resourcemanager.webapp.address"
HISTORY = "mapreduce.jobhistory.webapp.address"
SORT = "mapreduce.task.io.sort.mb"
OPTIONS = "mapreduce.map.java.opts"
MAP_MB = "mapreduce.map.memory.mb"
MAX_MB = "yarn.scheduler.maximum-allocation-mb"
NODE_MB = "yarn.nodemanager.resource.memory-mb"


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """A function that returns the checks by name, for site files with given settings."""

    def run_checks(settings, offline=False, config=None):
        write_settings(tmp_path / "yarn-site.xml", settings)
        return {check.name: check for check in runner.run_checks(offline, config).checks}

    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    return run_checks


@pytest.fixture
def silent_server():
    """A server that accepts connections and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener, f"127.0.0.1:{listener.getsockname()[1]}"


def test_offline_shows_settings_as_hadoop_reads_them_and_opens_no_connection(
    tmp_path, silent_server, mrtune
):
    listener, address = silent_server
    settings = {"io.sort.mb": "${size}", "size": "256", RM: address, "db.password": "hunter2"}
    settings[OPTIONS] = "-Da=${db.password} -Dtoken=hunter2 -Db=${env.API_SECRET}"
    write_settings(tmp_path / "yarn-site.xml", settings)
    environment = {"HADOOP_CONF_DIR": str(tmp_path), "API_SECRET": "hunter2"}
    process = mrtune("doctor", "--offline", "--json", env=environment)
    result = json.loads(process.stdout)
    assert (process.returncode, result["ok"]) == (0, True)
    assert (result["settings"][SORT], result["settings"]["mapreduce.job.reduces"]) == ("256", "1")
    assert "hunter2" not in process.stdout + process.stderr
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_broken_file_is_named_with_its_line(tmp_path, mrtune):
    (tmp_path / "core-site.xml").write_text("<configuration>\n<property>\n</configuration>")
    process = mrtune("doctor", "--json", env={"HADOOP_CONF_DIR": str(tmp_path)})
    assert process.returncode == 3
    assert "core-site.xml, line 3" in json.loads(process.stdout)["checks"][0]["detail"]


def test_errors_in_the_site_files_come_with_their_fixes(doctor, tmp_path):
    write_settings(tmp_path / "core-site.xml", {"mapreduce.job.reduces": "9"})
    settings = {SORT: "100m", HISTORY: "0.0.0.0:19888", "mapreduce.map.speculative": "no"}
    checks = doctor(settings, offline=True)
    assert "mapreduce.map.speculative" in checks["ignored value"].detail
    assert checks["ignored setting"].fix == "Move it to mapred-site.xml"
    assert (checks["values"].status, checks["history server"].status) == ("failed", "failed")
    assert SORT in checks["values"].detail and HISTORY in checks["history server"].fix


def test_silent_hosts_share_one_deadline(doctor, silent_server, monkeypatch):
    monkeypatch.setattr(runner, "TIMEOUT_S", 0.3)
    addresses = dict.fromkeys((RM, HISTORY, "dfs.namenode.http-address"), silent_server[1])
    checks = doctor({**addresses, "fs.defaultFS": "hdfs://main"})
    for name in ("ResourceManager", "history server", "NameNode"):
        assert checks[name].status == "failed"
        assert checks[name].detail == f"{silent_server[1]} did not respond within 0.3 s"
    assert checks["capacity"].status == "skipped"


@pytest.mark.parametrize(
    ("replies", "status", "fix"),
    [
        ([{"clusterMetrics": {}}, (307, b"")], "ok", ""),
        ([{"clusterMetrics": {}}, (502, b"")], "warning", "Check that it runs"),
        ([(307, b""), (307, b"")], "failed", "Make one active"),
        ([{"other": 1}, b"<html></html>"], "failed", f"{RM}.ID"),
    ],
)
def test_each_of_two_resource_managers_is_asked(doctor, replies, status, fix):
    settings = {"yarn.resourcemanager.ha.enabled": "true", "yarn.resourcemanager.ha.rm-ids": "0,1"}
    with ExitStack() as stack:
        for number, reply in enumerate(replies):
            settings[f"{RM}.{number}"] = stack.enter_context(serve_http(lambda *_, r=reply: r))
        check = doctor(settings)["ResourceManager"]
    assert check.status == status and fix in check.fix


def test_a_slow_check_of_a_server_that_answers_is_no_failure(doctor, monkeypatch):
    monkeypatch.setattr(runner, "TIMEOUT_S", 2)
    released = threading.Event()

    def answer(path, _):
        return {"historyInfo": {}} if path.endswith("info") or released.wait(60) else {}

    with serve_http(answer) as address:
        checks = doctor({HISTORY: address})
        released.set()
    assert (checks["history server"].status, checks["job access"].status) == ("ok", "warning")


@pytest.mark.parametrize(("installed", "status"), [(False, "failed"), (True, "ok")])
def test_without_web_hdfs_pydoop_is_needed(doctor, monkeypatch, installed, status):
    monkeypatch.setattr("connectors.hdfs.client.find_spec", lambda _: installed)
    monkeypatch.setitem(runner.DEPENDENT_CHECKS, "NameNode", {})
    settings = {"fs.defaultFS": "hdfs://main", "dfs.webhdfs.enabled": "false"}
    with serve_http(lambda *_: (404, b"<html></html>")) as address:
        check = doctor({**settings, "dfs.namenode.http-address": address})["NameNode"]
    assert check.status == status and "pydoop" in check.detail + check.fix


def test_a_directory_without_site_files_is_a_configuration_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    (check,) = runner.run_checks(offline=True).checks
    assert (check.status, check.exit_code) == ("failed", 3)


def test_the_daemons_file_and_directories(doctor, tmp_path):
    config = tmp_path / "mrtune.yaml"
    published = tmp_path / "published"
    config.write_text(f"keytab: {tmp_path}/absent")
    assert "cannot read the keytab" in doctor({}, config=config)["configuration"].detail

    config.write_text(f"published_folder: {published}\nreport_folder: {config}/reports")
    checks = doctor({}, config=config)
    assert checks["report folder"].status == "failed"
    assert checks["published folder"].status != "failed" and not published.exists()
    published.mkdir()
    published.chmod(0o777)
    assert "mode 755" in doctor({}, config=config)["published folder"].detail


@pytest.mark.parametrize("key", ["published_folder", "report_folder"])
def test_a_directory_that_only_looks_writable_fails_even_offline(doctor, tmp_path, small_disk, key):
    config = tmp_path / "mrtune.yaml"
    directories = {"published_folder": tmp_path / "published", key: small_disk.path}
    config.write_text("\n".join(f"{name}: {path}" for name, path in directories.items()))
    small_disk.path.chmod(0o755)
    small_disk.fill()
    check = doctor({}, offline=True, config=config)[key.replace("_", " ")]
    assert check.status == "failed" and "No space left" in check.detail


@pytest.mark.parametrize(
    ("settings", "cause", "fix"),
    [
        ({MAP_MB: "4096", OPTIONS: "-Xmx6g"}, "-Xmx6144m in mapreduce.map", "-Xmx3277m"),
        ({MAP_MB: "2048", OPTIONS: "-Xmx2g"}, "does not fit its container", "-Xmx1639m"),
        ({"yarn.app.mapreduce.am.command-opts": "-Xmx4g"}, "ApplicationMaster's heap", "-Xmx"),
        ({MAP_MB: "4096", MAX_MB: "2048"}, f"{MAP_MB}=4096", f"{MAP_MB} to 2048"),
        ({NODE_MB: "1024"}, "ApplicationMaster's container", f"raise {NODE_MB}"),
        ({SORT: "2048"}, "above 2047", f"{SORT} to 328"),
        ({SORT: "0"}, "at least 1", f"{SORT} to 100"),
        ({"mapreduce.map.sort.spill.percent": "90"}, "from 0 to 1", "to 0.9."),
        ({"mapreduce.reduce.shuffle.memory.limit.percent": "20"}, "from 0 to 1", "to 0.2."),
        ({SORT: "900", "mapreduce.job.reduces": "0"}, "does not fit the map's heap", SORT),
        ({"mapreduce.reduce.shuffle.memory.limit.percent": "0.7"}, "merge.percent", "to 0.25"),
        (
            {"mapreduce.map.cpu.vcores": "9", "yarn.scheduler.maximum-allocation-vcores": "8"},
            "8 vcores",
            "vcores to 8",
        ),
    ],
)
def test_fatal_memory_settings_fail_offline_with_their_fix(doctor, settings, cause, fix):
    check = doctor(settings, offline=True)["memory"]
    assert (check.status, check.exit_code) == ("failed", 3)
    assert cause in check.detail
    assert fix in check.fix


def test_a_container_above_only_the_default_maximum_is_a_warning(doctor):
    assert doctor({MAP_MB: "10240"}, offline=True)["memory"].status == "warning"


@pytest.mark.parametrize("options", ["-Xms2g -Xmx512m", "-Xms2g", "\u2013Xmx512m"])
def test_options_that_stop_a_jvm_fail_offline(doctor, options):
    check = doctor({OPTIONS: options}, offline=True)["JVM options"]
    assert check.status == "failed" and OPTIONS in check.fix


@pytest.mark.parametrize("value", ["2_048", "2048\xa0", "9" * 400])
def test_a_number_that_only_python_reads_fails_offline(doctor, value):
    assert doctor({MAP_MB: value}, offline=True)["values"].status == "failed"


def test_every_sample_configuration_passes_offline(samples, monkeypatch):
    for directory in (samples / "conf").iterdir():
        monkeypatch.setenv("HADOOP_CONF_DIR", str(directory))
        report = runner.run_checks(offline=True)
        assert report.first_failure is None
        assert report.settings[SORT].strip().isdigit()


@pytest.mark.sandbox
def test_the_sandbox_needs_no_fix(sandbox, monkeypatch):
    monkeypatch.setattr(runner, "TIMEOUT_S", 120)
    for name in ("HADOOP_CONF_DIR", "PATH"):
        monkeypatch.setenv(name, sandbox[name])
    checks = runner.run_checks(offline=False).checks
    assert [check for check in checks if check.fix] == []
