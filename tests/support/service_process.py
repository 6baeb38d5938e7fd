"""The real daemon as a process, and a fake of the cluster that it follows."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import requests

from tests.support.fake_servers import build_remote_error, create_webhdfs_handler, serve_http
from tests.support.history_files import render_conf_xml, write_job
from tests.support.waiting import wait_until

MRTUNE = Path(sys.executable).with_name("mrtune")
_NODE = {"nodeHostName": "worker", "state": "RUNNING", "availMemoryMB": 8192, "rack": "/a"}


class FakeCluster:
    """HDFS from a local directory, and a ResourceManager with one node and no application."""

    def __init__(self, root):
        self.root, self.conf = root / "hdfs", root / "conf"
        self.intermediate = self.root / "history/done_intermediate/ann"
        self.get_error_reply = lambda path, query: None
        self.opened, self.listed = Counter(), Counter()
        self.owners = {}  # of files, by name

    def get_done_directory(self, number=0):
        return self.root / time.strftime(f"history/done/%Y/%m/%d/{number // 1000:06}")

    def finish_job(self, number, directory=None, age_s=60, **job):
        """Write a finished job's files atomically, as Hadoop does, and return its history."""
        submit_ms, directory = (
            round((time.time() - age_s) * 1000),
            directory or self.get_done_directory(number),
        )
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root) as temporary_directory:
            path = write_job(
                Path(temporary_directory), job_id=f"job_1_{number:04}", submit_ms=submit_ms, **job
            )
            for temporary_path in sorted(Path(temporary_directory).iterdir(), reverse=True):
                temporary_path.rename(directory / temporary_path.name)
        return directory / path.name

    def answer(self, path, query):
        if error_reply := self.get_error_reply(path, query):
            return error_reply
        if not path.startswith("/webhdfs"):
            replies = {"nodes": {"nodes": {"node": [_NODE]}}, "conf": render_conf_xml({}).encode()}
            if "/history/" in path:
                return build_remote_error(503, "IOException")
            return replies.get(path.rpartition("/")[2], {})
        self.opened[path.rpartition("/")[2]] += "datanode" in query
        self.listed[path.rpartition("/")[2]] += query["op"] == "LISTSTATUS"
        reply = create_webhdfs_handler(self.root)(path, query)
        for entry in reply["FileStatuses"]["FileStatus"] if isinstance(reply, dict) else ():
            entry["owner"] = self.owners.get(entry["pathSuffix"], "")
            if entry["type"] == "DIRECTORY":
                directory = self.root / path.removeprefix("/webhdfs/v1/") / entry["pathSuffix"]
                entry["modificationTime"] = directory.stat().st_mtime_ns // 10**6
        return reply

    @contextmanager
    def serve(self):
        for directory in (self.conf, self.root / "history/done"):
            directory.mkdir(parents=True, exist_ok=True)
        with serve_http(self.answer) as address:
            prefixes = (
                "dfs.namenode.http-",
                "yarn.resourcemanager.webapp.",
                "mapreduce.jobhistory.webapp.",
            )
            values = {f"{prefix}address": address for prefix in prefixes}
            values |= {"fs.defaultFS": "hdfs://127.0.0.1", "yarn.app.mapreduce.am.staging-dir": ""}
            values["mapreduce.jobhistory.done-dir"] = "/history/done"
            values["mapreduce.jobhistory.intermediate-done-dir"] = "/history/done_intermediate"
            for name in ("core-site.xml", "yarn-site.xml"):
                (self.conf / name).write_text(render_conf_xml(values))
            yield self


class DaemonProcess:
    """The daemon, started as systemd would start it. Its state is in MRTUNE_HOME."""

    def __init__(self, directory, conf, extra_config="poll_seconds: 0.2\n", **options):
        self.config, self._log = directory / "mrtune.yaml", directory / "daemon.log"
        self.base_config = f"hadoop_conf_dir: {conf}\nlisten: 127.0.0.1:0\n"
        self.config.write_text(self.base_config + extra_config)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(name := f"\0mrtune-{os.urandom(8).hex()}")
        self._notifications = []
        threading.Thread(target=self._receive_notifications, daemon=True).start()
        variables = {"NOTIFY_SOCKET": f"@{name[1:]}", "WATCHDOG_USEC": "3000000"}
        with self._log.open("w") as log:
            command = [MRTUNE, "daemon", "--config", self.config]
            self.process = subprocess.Popen(
                command, env=os.environ | variables, stderr=log, **options
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._socket.shutdown(socket.SHUT_RD)

    def _receive_notifications(self):
        with self._socket:
            while text := self._socket.recv(4096):
                self._notifications.append(text.decode())

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_notification(self, prefix):
        """Return the next notification that begins with `prefix`."""
        text = wait_until(
            lambda: next((one for one in self._notifications if one.startswith(prefix)), None)
        )
        del self._notifications[: self._notifications.index(text) + 1]
        return text

    def get(self, path):
        url = wait_until(lambda: re.findall(r"are at (\S+)", self.log))[-1]
        with requests.Session() as session:
            session.trust_env = False
            return session.get(url + path, timeout=60)
