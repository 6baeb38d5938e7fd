"""Which commands count as the same, and what is stored of them."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from connectors.config.reader import SiteConf
from simulator.errors import UsageError
from tuner.oneshot.command_store import open_command_store
from tuner.tuning.trial import Trial

COMMAND = ["hadoop", "jar", "app.jar", "--password", "hunter2", "{output}"]
WRITER_SCRIPT = """
import itertools, pathlib
from connectors.config.reader import SiteConf
from tuner.oneshot.command_store import open_command_store
from tuner.tuning.trial import Trial
with open_command_store(["job"], SiteConf({}, frozenset(), pathlib.Path())) as store:
    for number in itertools.count():
        store.save_trial(Trial(id=str(number), launch_note="x " * 20_000))
        print(number, flush=True)
"""


def build_site(file_system="hdfs://nameservice1", resource_manager="rm.example:8032"):
    values = {"fs.defaultFS": file_system, "yarn.resourcemanager.address": resource_manager}
    return SiteConf(values, frozenset(), Path("/etc/hadoop/conf"))


def get_command_id(command=COMMAND, **addresses):
    with open_command_store(command, build_site(**addresses)) as store:
        return store.command_id


def test_the_database_holds_no_command_line_or_secret():
    secret = "-Ddb.password=hunter2"
    settings = {"mapreduce.map.java.opts": secret, "fs.s3a.secret.key": "hunter2"}
    with open_command_store(COMMAND, build_site()) as store:
        store.save_trial(Trial(id="t", settings=settings, diagnostics="row: hunter2"))
        assert len(store.list_trials()) == 1
    content = store.database.path.read_bytes()
    assert b"hunter2" not in content
    assert b"app.jar" not in content


def test_arguments_cluster_user_and_salt_tell_commands_apart(monkeypatch, tmp_path):
    ids = {get_command_id(), get_command_id([*COMMAND, "more"])}
    ids.add(get_command_id(resource_manager="other.example:8032"))
    monkeypatch.setenv("HADOOP_USER_NAME", "someone-else")
    ids.add(get_command_id())
    monkeypatch.setenv("MRTUNE_HOME", str(tmp_path))
    ids.add(get_command_id())
    assert len(ids) == 5


def test_a_sandbox_stays_the_same_cluster_on_new_ports():
    ids = {
        get_command_id(file_system=f"hdfs://127.0.0.1:{port}", resource_manager=f"127.0.0.1:{port}")
        for port in (40001, 50001)
    }
    assert len(ids) == 1


@pytest.mark.parametrize(("argument", "id_count"), [("/lib/m.py", 1), ("x.py,m.py#m", 2)])
def test_the_working_directory_counts_only_for_relative_files(
    tmp_path, monkeypatch, argument, id_count
):
    ids = set()
    for directory in (tmp_path / "a", tmp_path / "b"):
        directory.mkdir()
        (directory / "m.py").touch()
        monkeypatch.chdir(directory)
        ids.add(get_command_id(["mapred", "streaming", "-files", argument]))
    assert len(ids) == id_count


def test_a_second_tuning_is_refused_and_a_killed_one_loses_nothing():
    site = SiteConf({}, frozenset(), Path())
    with subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            with pytest.raises(UsageError, match="right now"), open_command_store(["job"], site):
                pass
        finally:
            writer.send_signal(signal.SIGKILL)
        saved_count = 1 + len(writer.stdout.readlines())
    with open_command_store(["job"], site) as store:
        saved_ids = [trial.id for trial in store.list_trials()][:saved_count]
    assert saved_ids == [str(number) for number in range(saved_count)]
