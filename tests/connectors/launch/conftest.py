"""A fake ResourceManager and NameNode, and a fake `hadoop` that submits to them."""

import json
import os
import shutil
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from connectors.config.reader import load_site_conf
from connectors.config.writer import write_settings
from connectors.launch import applications, run
from simulator.errors import HistoryError
from simulator.hadoop.mapreduce.records import JobRun
from tests.support.edge_node import write_program

# `hadoop [--config DIR] [FIELD=VALUE ...]` submits one application with these fields.
FAKE_HADOOP = """\
import json, os, re, sys, urllib.request
arguments = sys.argv[1:]
conf_directory = arguments[1] if arguments[:1] == ["--config"] else os.environ["HADOOP_CONF_DIR"]
xml = open(conf_directory + "/mapred-site.xml").read()
tags = re.findall("job.tags</name><value>(.*?)<", xml)
fields = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
fields["applicationTags"] = fields.get("mapreduce.job.tags", tags[-1] if tags else "")
body = json.dumps({**fields, "arguments": arguments, "conf_directory": conf_directory}).encode()
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
reply = direct.open(os.environ["FAKE_CLUSTER"], body)
print("INFO impl.YarnClientImpl: Submitted application", json.load(reply)["id"])
"""
# `yarn application -kill ID`
FAKE_YARN = """\
import os, sys, urllib.request
assert sys.argv[1:3] == ["application", "-kill"]
url = f"{os.environ['FAKE_CLUSTER']}/ws/v1/cluster/apps/{sys.argv[3]}/state?by-rpc=true"
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
direct.open(urllib.request.Request(url, method="PUT"))
"""


class FakeCluster(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = files
        self.apps = {}
        self.evicted_ids = set()
        self.kill_status = 200  # of the REST API
        self.list_count = 0

    def submit_application(self, **fields):
        application_id = f"application_1_{9998 + len(self.apps)}"  # the third has a longer number
        self.apps[application_id] = {
            "id": application_id,
            "applicationType": "MAPREDUCE",
            "applicationTags": "",
            "state": "FINISHED",
            "finalStatus": "SUCCEEDED",
            "startedTime": time.time() * 1000,
            "memorySeconds": 100,
            **fields,
        }
        return self.apps[application_id]

    def get_local_path(self, path):
        return self.files / path.lstrip("/")


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        url = urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if self.command == "PUT" and path.endswith("/state") and "by-rpc" not in query:
                status, reply = self.handle_rest_kill(path.split("/")[5])
            elif self.command == "POST":
                status, reply = 200, self.server.submit_application(**json.loads(body))
            elif path.startswith("/webhdfs"):
                status, reply = (
                    200,
                    self.handle_webhdfs(self.server.get_local_path(path[11:]), query),
                )
            else:
                status, reply = 200, self.handle_yarn(path.split("/")[5:])
        except KeyError, FileNotFoundError:
            status, reply = 404, {"RemoteException": {"exception": "NotFoundException"}}
        except NotADirectoryError:
            status, reply = 403, {"RemoteException": {"message": "not a directory"}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def do_GET(self):
        self.handle_request()

    def do_PUT(self):
        self.handle_request()

    def do_POST(self):
        self.handle_request()

    def do_DELETE(self):
        self.handle_request()

    def handle_rest_kill(self, application_id):
        if self.server.kill_status == 200:
            return 200, self.handle_yarn([application_id])
        return self.server.kill_status, {}

    def handle_yarn(self, parts):
        apps = {
            application_id: app
            for application_id, app in self.server.apps.copy().items()
            if application_id not in self.server.evicted_ids
        }
        if not parts:
            self.server.list_count += 1
            return {"apps": {"app": list(apps.values())}}
        app = apps[parts[0]]
        if self.command == "PUT":
            app.update(state="KILLED", finalStatus="KILLED")
        return {"app": app}

    def handle_webhdfs(self, path, query):
        if query["op"] == "OPEN":
            return path.read_bytes()
        if query["op"] == "GETHOMEDIRECTORY":
            return {"Path": f"/user/{query['user.name']}"}
        if query["op"] == "LISTSTATUS_BATCH":
            listed = [
                {
                    "pathSuffix": "" if entry == path else entry.name,
                    "type": "DIRECTORY" if entry.is_dir() else "FILE",
                    "length": entry.stat().st_size,
                }
                for entry in (path.iterdir() if path.is_dir() else [path])
            ]
            page = {"FileStatuses": {"FileStatus": listed}}
            return {"DirectoryListing": {"partialListing": page, "remainingEntries": 0}}
        if query["op"] == "MKDIRS":
            path.mkdir(int(query["permission"], 8), parents=True, exist_ok=True)
        else:
            shutil.rmtree(path, ignore_errors=True)
        return {"boolean": True}

    def log_message(self, *_):
        pass


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    server = FakeCluster(tmp_path / "hdfs")

    def fetch_job(site, job_id, timeout_s):
        app = server.apps.get(job_id.replace("job", "application"))
        if not app or app.get("history") == "lost":
            raise HistoryError(f"{job_id} has no history")
        start_ms = int(app["startedTime"])
        return JobRun(
            job_id,
            "job",
            "ann",
            "default",
            app["finalStatus"],
            submit_ms=start_ms,
            am_start_ms=start_ms,
            launch_ms=start_ms,
            finish_ms=start_ms + 3000,
            maps=1,
            reduces=1,
        )

    monkeypatch.setattr(run, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(run, "_REFRESH_INTERVAL_S", 0.05)
    monkeypatch.setattr(applications, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(run, "fetch_job", fetch_job)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def fake_site(cluster, tmp_path, monkeypatch):
    address = f"127.0.0.1:{cluster.server_port}"
    values = {
        "fs.defaultFS": "hdfs://127.0.0.1:8020",
        "dfs.namenode.http-address": address,
        "yarn.resourcemanager.webapp.address": address,
        "mapreduce.job.tags": "nightly",
    }
    conf_directory = tmp_path / "conf"
    write_settings(conf_directory / "mapred-site.xml", values)
    hadoop = write_program(tmp_path / "bin/hadoop", f"#!{sys.executable} -S\n{FAKE_HADOOP}")
    write_program(tmp_path / "bin/yarn", f"#!{sys.executable} -S\n{FAKE_YARN}")
    monkeypatch.setenv("PATH", str(hadoop.parent), prepend=os.pathsep)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(conf_directory))
    monkeypatch.setenv("HADOOP_USER_NAME", "ann")
    monkeypatch.setenv("FAKE_CLUSTER", f"http://{address}")
    return load_site_conf()
