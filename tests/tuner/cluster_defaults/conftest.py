import pytest
from typer.testing import CliRunner

from connectors.cluster_defaults import cloudera_api
from tests.support.cluster_defaults import write_site_files
from tests.support.fake_cloudera import LOGIN, FakeCloudera
from tests.support.fake_servers import serve_http_requests
from tests.support.history_files import write_job
from tuner.cli.commands.apply import app


@pytest.fixture
def conf_directory(tmp_path):
    return write_site_files(tmp_path / "conf")


@pytest.fixture
def history(tmp_path):
    """Return a directory with the history of one Hadoop 3 job."""
    return write_job(tmp_path / "history", conf={"mapreduce.job.heap.memory-mb.ratio": 0.8}).parent


@pytest.fixture
def cloudera(monkeypatch):
    monkeypatch.setattr(cloudera_api, "POLL_INTERVAL_S", 0)
    monkeypatch.setenv("MRTUNE_CM_USER", LOGIN[0])
    monkeypatch.setenv("MRTUNE_CM_PASSWORD", LOGIN[1])
    fake = FakeCloudera()
    with serve_http_requests(fake) as address:
        fake.url = f"http://{address}"
        yield fake


@pytest.fixture
def run_command(conf_directory, monkeypatch):
    """Return a function that runs `apply` or `rollback` in-process, on `conf_directory`."""
    monkeypatch.setenv("HADOOP_CONF_DIR", str(conf_directory))

    def invoke_app(*arguments, answer=None):
        return CliRunner().invoke(app, list(map(str, arguments)), answer, catch_exceptions=False)

    return invoke_app
