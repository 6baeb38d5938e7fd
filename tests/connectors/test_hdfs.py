"""Both transports against a real HDFS, and WebHDFS against fakes of other releases."""

import os
import random
import shutil
import subprocess
import time
from urllib.parse import quote, unquote_plus

import pytest

from connectors.config.reader import SiteConf, load_site_conf
from connectors.config.writer import render_site_xml
from connectors.config.xml_parser import read_xml
from connectors.hdfs import Hdfs
from connectors.http import client
from simulator.errors import ClusterError
from tests.support.fake_servers import build_remote_error, create_webhdfs_handler

SPECIAL_NAME = "job_1-ann-word%2Dcount+1 #?é.jhist"
LARGE_CONTENT = random.Random(0).randbytes(300_000)


@pytest.fixture(scope="module")
def root(sandbox, tmp_path_factory):
    """A directory on HDFS that belongs to the superuser. Only `writable` is open to all."""
    local = tmp_path_factory.mktemp("tree") / f"hdfs-{time.time_ns()}"
    for directory in ("writable", "private", "files/empty"):
        (local / directory).mkdir(parents=True)
    (local / "files" / SPECIAL_NAME).write_bytes(LARGE_CONTENT)
    (local / "files/blank").touch()
    (local / "writable").chmod(0o777)
    (local / "private").chmod(0o700)
    subprocess.run(["hadoop", "fs", "-put", "-p", local, "/"], env=sandbox, check=True)
    return f"/{local.name}"


@pytest.fixture(
    params=[
        pytest.param("WebHDFS", marks=pytest.mark.sandbox),
        pytest.param("pydoop", marks=[pytest.mark.sandbox, pytest.mark.exhaustive]),
    ]
)
def hdfs(request, sandbox, tmp_path_factory, monkeypatch):
    """A client for an ordinary user. With pydoop, WebHDFS is unreachable."""
    for name, value in {**sandbox, "HADOOP_USER_NAME": "ann"}.items():
        monkeypatch.setenv(name, value)
    if request.param == "WebHDFS":
        return Hdfs(load_site_conf())
    directory = tmp_path_factory.getbasetemp() / "without-webhdfs"
    file = (
        shutil.copytree(sandbox["HADOOP_CONF_DIR"], directory, dirs_exist_ok=True) / "hdfs-site.xml"
    )
    dead = request.getfixturevalue("dead_address")
    overrides = {"dfs.webhdfs.enabled": "false", "dfs.namenode.http-address": dead}
    file.write_bytes(render_site_xml(overrides, read_xml(file)))
    return Hdfs(load_site_conf(directory))


def test_list_returns_directory_entries_or_the_file_itself(hdfs, root):
    environment = dict(os.environ)
    entries = hdfs.list(f"hdfs://{root}/files/")

    assert [(entry.name, entry.is_directory, entry.size) for entry in entries] == [
        ("blank", False, 0),
        ("empty", True, 0),
        (SPECIAL_NAME, False, len(LARGE_CONTENT)),
    ]
    assert all(abs(entry.modified_ms / 1000 - time.time()) < 3600 for entry in entries)
    assert hdfs.list(f"{root}/files/{SPECIAL_NAME}") == entries[2:]
    assert hdfs.list(f"{root}/files/empty") == []
    assert root in [entry.path for entry in hdfs.list("/")]
    assert dict(os.environ) == environment


@pytest.mark.exhaustive
def test_listing_of_several_pages_is_complete(hdfs, root, sandbox):
    names = [f"{number:04}" for number in range(1005)]
    paths = [f"{root}/many/{name}" for name in names]
    subprocess.run(["hadoop", "fs", "-mkdir", "-p", *paths], env=sandbox, check=True)
    assert [entry.name for entry in hdfs.list(f"{root}/many")] == names


def test_files_are_streamed(hdfs, root):
    with hdfs.open(f"{root}/files/{SPECIAL_NAME}") as file:
        assert file.peek(4).startswith(LARGE_CONTENT[:4])
        assert file.read(100_000) + file.readline() + file.read() == LARGE_CONTENT
    with hdfs.open(f"{root}/files/blank") as file:
        assert file.read() == b""


def test_missing_path_differs_from_permission_denied(hdfs, root):
    with pytest.raises(client.NotFoundError):
        hdfs.list(f"{root}/gone")
    with pytest.raises(client.NotFoundError), hdfs.open(f"{root}/gone"):
        pass
    for denied_call in (
        lambda: hdfs.list(f"{root}/private"),
        lambda: hdfs.mkdir(f"{root}/private/mine", 0o700),
        lambda: hdfs.delete(f"{root}/files"),
    ):
        with pytest.raises(client.RefusedError) as raised:
            denied_call()
        assert not isinstance(raised.value, client.NotFoundError)


def test_mkdir_sets_the_mode_and_delete_is_recursive(hdfs, root, monkeypatch):
    parent = f"{root}/writable/{time.time_ns()}"
    hdfs.mkdir(f"{parent}/private", 0o700)
    hdfs.mkdir(f"{parent}/private", 0o777)
    with monkeypatch.context() as patch, pytest.raises(client.RefusedError):
        patch.setenv("HADOOP_USER_NAME", "bob")
        Hdfs(load_site_conf()).list(f"{parent}/private")

    hdfs.delete(parent)
    hdfs.delete(parent)
    assert hdfs.list(f"{root}/writable") == []


def test_paths_resolve_against_this_cluster_and_the_home_directory(hdfs):
    assert hdfs.resolve_path("logs/") == "/user/ann/logs"
    with pytest.raises(ClusterError, match="is not on hdfs://"):
        hdfs.list("hdfs://elsewhere.invalid/logs")


def create_hdfs(address, tmp_path):
    values = {"fs.defaultFS": "hdfs://127.0.0.1:8020", "dfs.namenode.http-address": address}
    return Hdfs(SiteConf(values, frozenset(), tmp_path))


def build_page(name, remaining):
    statuses = {"FileStatuses": {"FileStatus": [{"pathSuffix": name}]}}
    return {"DirectoryListing": {"partialListing": statuses, "remainingEntries": remaining}}


def test_all_pages_are_fetched(serve, tmp_path):
    pages = {None: build_page("a", 2), "a": build_page("b", 1), "b": build_page("c", 0)}
    hdfs = create_hdfs(serve(lambda path, query: pages[query.get("startAfter")]), tmp_path)
    assert [entry.name for entry in hdfs.list("/logs")] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (build_page("a", 1), "never ends"),
        ({"status": "ok"}, "no listing of /logs"),
        ((404, b"<html>Not Found</html>"), "no WebHDFS.*pydoop"),
    ],
)
def test_invalid_listing_error_names_the_namenode(serve, tmp_path, reply, cause):
    with pytest.raises(ClusterError, match=f"the NameNode.*{cause}"):
        create_hdfs(serve(lambda path, query: reply), tmp_path).list("/logs")


def create_ha_site(tmp_path, default_fs, first_address, second_address):
    values = {
        "fs.defaultFS": default_fs,
        "dfs.ha.namenodes.main": "one, two",
        "dfs.namenode.http-address.main.one": first_address,
        "dfs.namenode.http-address.main.two": second_address.replace("127.0.0.1", "0.0.0.0"),
        "dfs.namenode.rpc-address.main.two": "127.0.0.1:8020",
    }
    return SiteConf(values, frozenset(), tmp_path)


@pytest.mark.parametrize("default_fs", ["hdfs://main", "hdfs://main:8020", "hdfs://main:9000/"])
def test_active_namenode_of_a_nameservice_is_found(serve, dead_address, tmp_path, default_fs):
    (tmp_path / SPECIAL_NAME).write_bytes(b"content")
    active = serve(create_webhdfs_handler(tmp_path))
    hdfs = Hdfs(create_ha_site(tmp_path, default_fs, dead_address, active))
    (entry,) = hdfs.list("hdfs://main/")
    with hdfs.open(f"hdfs://main:8020{entry.path}") as stream:
        assert stream.read() == b"content"


def test_writes_go_from_an_observer_to_the_active_namenode(serve, tmp_path):
    operations = []
    observer = serve(lambda *_: build_remote_error(403, "ObserverRetryOnActiveException"))
    active = serve(lambda _, query: operations.append(query["op"]) or {"boolean": True})
    hdfs = Hdfs(create_ha_site(tmp_path, "hdfs://main", observer, active))
    hdfs.mkdir("/output", 0o700)
    hdfs.delete("/output")
    assert operations == ["MKDIRS", "DELETE"]


@pytest.mark.parametrize("datanode_decodes_twice", [True, False])
@pytest.mark.parametrize("name", ["word+count.jhist", "a%2Db.jhist", "oozie%3Alauncher%2Fa.jhist"])
def test_files_are_read_from_servers_that_decode_paths_twice(
    serve, tmp_path, name, datanode_decodes_twice
):
    """The fakes decode and redirect as Hadoop 3.1.0 does (HDFS-14423)."""
    (tmp_path / "a+b").mkdir()
    (tmp_path / "a+b" / name).write_bytes(b"content")
    read_directory = create_webhdfs_handler(tmp_path)
    operations = []

    def handle_datanode_request(path, query):
        path = unquote_plus(path) if datanode_decodes_twice else path
        return read_directory(path, {**query, "datanode": 1})

    def handle_namenode_request(path, query):
        operations.append(query["op"])
        path = unquote_plus(path)
        if ":" in path:
            return build_remote_error(400, "IllegalArgumentException", "Invalid path name")
        if query["op"] == "OPEN" and (tmp_path / path.removeprefix("/webhdfs/v1/")).exists():
            return 307, b"", {"Location": f"http://{datanode}{quote(path, safe='/+')}?op=OPEN"}
        return read_directory(path, query)

    datanode = serve(handle_datanode_request)
    namenode = serve(handle_namenode_request)
    (entry,) = create_hdfs(namenode, tmp_path).list("/a+b")
    hdfs = create_hdfs(namenode, tmp_path)
    for _ in range(2):
        operations.clear()
        with hdfs.open(entry.path) as stream:
            assert stream.read() == b"content"
    assert operations == ["OPEN"]  # the working encoding is remembered
    with pytest.raises(client.NotFoundError), hdfs.open(f"{entry.path}.missing"):
        pass
