"""One secured cluster for all the tests here, and one job of ann's on it."""

import pytest

from connectors.hdfs import Hdfs
from connectors.history.mapreduce.server import HistoryServer
from tests.support.secured_cluster import SecuredCluster
from tests.support.waiting import wait_until


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    secured = SecuredCluster(tmp_path_factory.mktemp("secured"))
    try:
        secured.start()
        yield secured
    finally:
        secured.stop()


@pytest.fixture
def log_in(cluster, monkeypatch):
    """A function that gives this process and its children a user's environment."""

    def set_user(user):
        for name, value in cluster.log_in(user).items():
            monkeypatch.setenv(name, value)

    return set_user


@pytest.fixture(scope="package")
def job_id(cluster):
    """The id of a job whose history is in the done directory, which its owner cannot read."""
    finished_job_id = cluster.run_job("ann", "first", "-Dmapreduce.task.io.sort.factor=7")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.log_in("ann").items():
            patch.setenv(name, value)
        wait_until(lambda: HistoryServer(cluster.site).list_finished_jobs(0))
        wait_until(lambda: not Hdfs(cluster.site).list("/history/intermediate/ann"))
    return finished_job_id
