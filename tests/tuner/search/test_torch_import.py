"""Commands that train nothing work without torch, whose import takes seconds and 600 MB."""

import pytest

from tests.support.history_files import render_conf_xml, write_job
from tests.support.service_process import DaemonProcess, FakeCluster
from tests.support.waiting import wait_until
from tuner.store import queries

IMPORT_ERROR = "torch was imported"


@pytest.fixture(autouse=True)
def broken_torch(tmp_path, monkeypatch):
    """Make `import torch` raise in each subprocess."""
    directory = tmp_path / "modules"
    directory.mkdir()
    (directory / "torch.py").write_text(f"raise SystemExit({IMPORT_ERROR!r})\n")
    monkeypatch.setenv("PYTHONPATH", str(directory))


@pytest.mark.parametrize(
    "command_line",
    [
        "advise {history}",
        "report {history} --output -",
        "simulate --history {history}",
        "apply {history} --dry-run",
        "tune --workload terasort",
        "tune --workload terasort --agent q-learning",
    ],
)
def test_a_command_that_trains_nothing_does_not_import_torch(mrtune, tmp_path, command_line):
    history = write_job(tmp_path / "history")
    conf_directory = tmp_path / "conf"
    conf_directory.mkdir()
    for name in ("mapred-site.xml", "yarn-site.xml"):
        (conf_directory / name).write_text(render_conf_xml({}))
    arguments = [word.format(history=history) for word in command_line.split()]
    env = {"HADOOP_CONF_DIR": str(conf_directory)} if arguments[0] == "apply" else {}
    result = mrtune(*arguments, env=env)
    assert result.returncode == 0, result.stderr


def test_a_command_that_trains_imports_torch(mrtune):
    assert IMPORT_ERROR in mrtune("train").stderr


@pytest.mark.server
def test_the_daemon_advises_without_importing_torch(tmp_path):
    with FakeCluster(tmp_path).serve() as cluster, DaemonProcess(tmp_path, cluster.conf) as daemon:
        daemon.wait_for_notification("READY=1")
        cluster.finish_job(1)
        cluster.finish_job(2)
        wait_until(lambda: any(job.status in ("advice", "fine") for job in queries.list_jobs()))
        assert IMPORT_ERROR not in daemon.log
