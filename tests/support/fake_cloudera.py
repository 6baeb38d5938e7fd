"""A strict fake of Cloudera Manager, after the contract in its published API client.

It refuses any path, verb, field or parameter that the real one would not know.
"""

import base64
import io
import json
import re
import zipfile
from xml.etree import ElementTree

from tests.support.history_files import render_conf_xml

LOGIN = ("operator", "c0rrect h0rse")
CLUSTER = "Cluster 1"
SERVICE = "CD-YARN-x"
BASE_GROUP = "yarn-GATEWAY-BASE"
OTHER_GROUP = "yarn-GATEWAY-1"
SAFETY_VALVE = "mapreduce_client_config_safety_valve"
IPV4_FLAG = "-Djava.net.preferIPv4Stack=true"
PARAMETERS = {  # name: related Hadoop key, default
    "io_sort_mb": ("mapreduce.task.io.sort.mb", "256"),
    "io_sort_factor": ("mapreduce.task.io.sort.factor", "64"),
    "io_sort_spill_percent": ("mapreduce.map.sort.spill.percent", "0.8"),
    "mapreduce_map_memory_mb": ("mapreduce.map.memory.mb", "1024"),
    "mapreduce_map_java_opts": ("mapreduce.map.java.opts", IPV4_FLAG),
    "mapreduce_map_java_opts_max_heap": ("", "825955249"),
    "mapreduce_reduce_java_opts": ("mapreduce.reduce.java.opts", IPV4_FLAG),
    "mapreduce_reduce_java_opts_max_heap": ("", "0"),
    "mapred_submit_replication": ("mapreduce.client.submit.file.replication", "10"),
    SAFETY_VALVE: ("", None),
}


class FakeCloudera:
    def __init__(self):
        self.groups = {
            OTHER_GROUP: {},
            "yarn-NODEMANAGER-BASE": {},
            BASE_GROUP: {"io_sort_mb": "128"},
        }
        self.clusters = [CLUSTER]
        self.core = {"fs.trash.interval": "1"}
        self.deployed = self.generate_client_configs()
        self.deployments = 0
        self.failing_deployments = 0
        self.polls_left = 0
        self.success = None
        self.hooks = []  # (method, end of path, action), each run once after such a request

    def generate_client_configs(self):
        """Return each gateway group's client configuration."""
        return {
            group: self._generate_client_config(self.groups[group])
            for group in (BASE_GROUP, OTHER_GROUP)
        }

    def _generate_client_config(self, explicit_values):
        values = {
            name: explicit_values.get(name, default) for name, (_, default) in PARAMETERS.items()
        }
        conf = {key: values[name] for name, (key, _) in PARAMETERS.items() if key}
        for kind in ("map", "reduce"):
            if heap := int(values[f"mapreduce_{kind}_java_opts_max_heap"]):
                conf[f"mapreduce.{kind}.java.opts"] += f" -Xmx{heap}"
        for entry in ElementTree.fromstring(f"<x>{values[SAFETY_VALVE] or ''}</x>"):
            conf[entry.findtext("name")] = entry.findtext("value")
        return conf | self.core

    def __call__(self, request):
        basic = base64.b64encode(":".join(LOGIN).encode()).decode()
        if request.headers.get("Authorization") != f"Basic {basic}":
            return 401, b"<html>Bad credentials</html>", {"WWW-Authenticate": "Basic"}
        if request.query.keys() - {"view", "message"}:
            return 400, {"message": f"unknown query {request.query}"}
        if request.body and request.headers.get("Content-Type") != "application/json":
            return 415, {"message": "not JSON"}
        reply = self._route_request(request)
        for hook in list(self.hooks):
            method, path_suffix, action = hook
            if request.method == method and request.path.endswith(path_suffix):
                self.hooks.remove(hook)
                reply = action() or reply
        return reply

    def _route_request(self, request):
        service = f"/clusters/{CLUSTER}/services/{SERVICE}"
        call = f"{request.method} {request.path.removeprefix('/api/v19').replace(service, '')}"
        if request.path == "/api/version":
            return b"v19"
        if not request.path.startswith("/api/v19/"):
            return 404, b"<html>No such version</html>"
        if match := re.fullmatch(r"(GET|PUT) /roleConfigGroups/(.+)/config", call):
            return self._handle_config(match[1], self.groups[match[2]], request)
        stale = "FRESH" if self.deployed == self.generate_client_configs() else "STALE"
        yarn = {"name": SERVICE, "type": "YARN", "clientConfigStalenessStatus": stale}
        groups = [
            {"name": name, "roleType": name.split("-")[1], "base": name.endswith("BASE")}
            for name in self.groups
        ]
        handlers = {
            "GET /clusters": lambda: {"items": [{"name": name} for name in self.clusters]},
            f"GET /clusters/{CLUSTER}/services": lambda: {
                "items": [{"name": "yarn", "type": "MAPREDUCE"}, yarn]
            },
            "GET ": lambda: yarn,
            "GET /roleConfigGroups": lambda: {"items": groups},
            "GET /clientConfig": self._build_archive,
            "GET /commands": lambda: {
                "items": [self._describe_command()] if self.polls_left else []
            },
            "GET /commands/41": self._poll_command,
            "POST /commands/deployClientConfig": lambda: self._start_deployment(
                json.loads(request.body)
            ),
        }
        return handlers[call]() if call in handlers else (404, {"message": f"no {call}"})

    def _handle_config(self, method, values, request):
        if method == "PUT":
            items = json.loads(request.body)["items"]
            if any(
                item.keys() != {"name", "value"} or item["name"] not in PARAMETERS for item in items
            ):
                return 400, {"message": "Unknown configuration attribute"}
            for item in items:
                values.pop(item["name"], None)
                if item["value"] is not None:
                    values[item["name"]] = item["value"]
        if request.query.get("view") != "full":
            return {"items": [{"name": name, "value": value} for name, value in values.items()]}
        items = []
        for name, (key, default) in PARAMETERS.items():
            # An invalid value is stored all the same.
            invalid = name == "io_sort_mb" and int(values.get(name, default)) > 2047
            item = {"name": name, "value": values.get(name), "default": default, "relatedName": key}
            item["validationState"] = "ERROR" if invalid else "OK"
            item["validationMessage"] = "above the maximum" if invalid else None
            items.append({field: value for field, value in item.items() if value is not None})
        return {"items": items}

    def _build_archive(self):
        body = io.BytesIO()
        with zipfile.ZipFile(body, "w") as archive:
            mapred = {
                key: value
                for key, value in self.generate_client_configs()[BASE_GROUP].items()
                if key not in self.core
            }
            archive.writestr("yarn-conf/mapred-site.xml", render_conf_xml(mapred))
            archive.writestr("yarn-conf/core-site.xml", render_conf_xml(self.core))
            archive.writestr("yarn-conf/hadoop-env.sh", "export A=1")
        return body.getvalue()

    def _start_deployment(self, body):
        if body != {"items": []}:
            return 400, {"message": "a list of roles deactivates the others' configuration"}
        if self.polls_left:
            return 400, {"message": "There is already a pending command on this entity"}
        self.polls_left = 2
        self.success = None
        return self._describe_command()

    def _poll_command(self):
        self.polls_left -= 1
        if not self.polls_left:
            self.success = self.failing_deployments == 0
            self.failing_deployments = max(self.failing_deployments - 1, 0)
            if self.success:
                self.deployed = self.generate_client_configs()
                self.deployments += 1
        return self._describe_command()

    def _describe_command(self):
        command = {"id": 41, "name": "deployClientConfig", "active": self.polls_left > 0}
        outcome = {"success": self.success, "resultMessage": "Completed only 3/4 steps"}
        return command if self.polls_left else command | outcome
