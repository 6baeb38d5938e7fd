from types import SimpleNamespace

import pytest

from tests.support.fake_servers import create_webhdfs_handler
from tests.support.history_files import render_conf_xml


@pytest.fixture
def cluster(tmp_path, serve, monkeypatch):
    """A NameNode that serves a local directory. `intercept(path)` may edit files, or reply."""
    history = tmp_path / "hdfs/staging/history"
    fake = SimpleNamespace(
        intermediate=history / "done_intermediate/ann",
        done=history / "done",
        intercept=lambda path: None,
        requested_paths=[],
    )

    def handle_request(path, query):
        fake.requested_paths.append(path)
        return fake.intercept(path) or create_webhdfs_handler(tmp_path / "hdfs")(path, query)

    values = {
        "fs.defaultFS": "hdfs://main",
        "dfs.namenode.http-address": serve(handle_request),
        "yarn.app.mapreduce.am.staging-dir": "/staging",
    }
    (tmp_path / "core-site.xml").write_text(render_conf_xml(values))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    return fake
