"""The calls to Cloudera Manager's REST API, for one cluster's YARN service."""

import io
import re
import time
import zipfile
import zlib
from http import HTTPStatus
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from connectors.config.xml_parser import MAX_FILE_BYTES
from connectors.http import client
from connectors.http.json_values import JsonObject, get_objects, parse_string
from simulator.errors import ClusterError, UsageError
from simulator.hadoop.redaction import redact_secrets

COMMAND_TIMEOUT_S = 600
POLL_INTERVAL_S = 1.0
_MIN_API_VERSION = 6  # the first to report whether the client configuration is stale
_MAX_API_VERSION = 45  # the newest that this client was written for; later servers accept it too
_DEFAULT_PORTS = {"http": 7180, "https": 7183}
_SYNCHRONOUS_COMMAND_ID = -1  # cannot be polled
_MAX_MESSAGE_LENGTH = 400


def parse_base_url(text: str) -> str:
    """Return `scheme://host:port`. A bare host means TLS, which protects the password."""
    try:
        url = urlsplit(text.strip() if "://" in text else f"https://{text.strip()}")
        if "@" in url.netloc:
            raise UsageError(
                "--cloudera-manager takes no login", "Set MRTUNE_CM_USER and MRTUNE_CM_PASSWORD"
            )
        if url.scheme in _DEFAULT_PORTS and url.hostname:
            port_suffix = "" if url.port else f":{_DEFAULT_PORTS[url.scheme]}"
            return f"{url.scheme}://{url.netloc}{port_suffix}"
    except ValueError:
        pass
    raise UsageError("--cloudera-manager takes an address such as https://cm.example.com:7183")


class YarnService:
    def __init__(self, url: str, login: tuple[str, str], cluster: str | None) -> None:
        scheme, _, address = url.partition("://")
        self._server = client.WebService(
            "Cloudera Manager",
            [address],
            "--cloudera-manager",
            tls=scheme == "https",
            password=login,
        )
        self._api_path = f"/api/v{self._fetch_api_version()}"
        self.cluster = self._find_cluster(cluster)
        services_path = f"{self._api_path}/clusters/{self.cluster}/services"
        services = [item for item in self._fetch_items(services_path) if item.get("type") == "YARN"]
        if len(services) != 1:
            raise ClusterError(
                f"Cloudera Manager lists {len(services)} YARN services in {self.cluster}, not one"
            )
        self._service_path = f"{services_path}/{services[0].get('name')}"

    def fetch_gateway_groups(self) -> list[JsonObject]:
        groups = self._fetch_items(f"{self._service_path}/roleConfigGroups")
        return [group for group in groups if group.get("roleType") == "GATEWAY"]

    def fetch_parameters(self, group: str) -> dict[str, JsonObject]:
        # The summary view lacks the defaults and the Hadoop keys.
        path = f"{self._service_path}/roleConfigGroups/{group}/config"
        return {
            parse_string(item.get("name")): item for item in self._fetch_items(path, view="full")
        }

    def update_parameters(self, group: str, values: dict[str, str | None], message: str) -> None:
        """Set `values` in `group`. A value of None unsets its parameter."""
        body = {"items": [{"name": name, "value": value} for name, value in values.items()]}
        path = f"{self._service_path}/roleConfigGroups/{group}/config"
        # A retry could overwrite what someone else wrote after the first request.
        self._server.send("PUT", path, {"message": message}, body, once=True)

    def fetch_client_files(self) -> dict[str, bytes]:
        """Return the files that a deployment would ship now, by name."""
        body = self._server.get_body(f"{self._service_path}/clientConfig")
        try:
            with zipfile.ZipFile(io.BytesIO(body)) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
                if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                    raise zipfile.BadZipFile(f"over {MAX_FILE_BYTES >> 20} MB")
                return {
                    PurePosixPath(member.filename).name: archive.read(member) for member in members
                }
        except (zipfile.BadZipFile, zlib.error) as error:
            raise ClusterError(
                f"Cloudera Manager sent no usable client configuration ({error})"
            ) from None

    def is_client_config_stale(self) -> bool:
        """Wait for any running deployment, then return whether another is needed."""
        for command in self._fetch_items(f"{self._service_path}/commands"):
            if "clientconfig" in parse_string(command.get("name")).lower():
                self._wait_for_command(command)
        service = self._server.get_json(self._service_path)
        return service.get("clientConfigStalenessStatus") != "FRESH"

    def deploy_client_config(self) -> None:
        # A list of roles would deactivate the client configuration of all the others.
        path = f"{self._service_path}/commands/deployClientConfig"
        command = self._wait_for_command(self._server.send("POST", path, None, {"items": []}))
        if command.get("success") is not True:
            message = redact_secrets(parse_string(command.get("resultMessage")))
            raise ClusterError(
                "Cloudera Manager failed to deploy the client configuration: "
                f"{message[:_MAX_MESSAGE_LENGTH] or 'no reason given'}"
            )

    def _wait_for_command(self, command: JsonObject) -> JsonObject:
        deadline = time.monotonic() + COMMAND_TIMEOUT_S
        while command.get("active") and command.get("id") != _SYNCHRONOUS_COMMAND_ID:
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"Cloudera Manager is still deploying after {COMMAND_TIMEOUT_S} s "
                    f"(command {command.get('id')})"
                )
            time.sleep(POLL_INTERVAL_S)
            command = self._server.get_json(f"{self._api_path}/commands/{command.get('id')}")
        return command

    def _fetch_items(self, path: str, **query: str) -> list[JsonObject]:
        return get_objects(self._server.get_json(path, query), "items")

    def _fetch_api_version(self) -> int:
        try:
            match = re.fullmatch(rb"v(\d{1,4})", self._server.get_body("/api/version").strip())
        except client.RefusedError as error:
            if error.status != HTTPStatus.UNAUTHORIZED:
                raise
            raise ClusterError(error.cause, "Check MRTUNE_CM_USER and MRTUNE_CM_PASSWORD") from None
        if not match:
            raise ClusterError(
                "the reply to /api/version is not a version of Cloudera Manager's API",
                "Check the address in --cloudera-manager",
            )
        version = int(match[1])
        if version < _MIN_API_VERSION:
            raise ClusterError(
                f"Cloudera Manager has API v{version}, and mrtune needs v{_MIN_API_VERSION}"
            )
        return min(version, _MAX_API_VERSION)

    def _find_cluster(self, requested_name: str | None) -> str:
        clusters = self._fetch_items(f"{self._api_path}/clusters")
        if not clusters:
            raise ClusterError("Cloudera Manager shows no cluster to this user")
        matches = [
            cluster
            for cluster in clusters
            if requested_name in (None, cluster.get("name"), cluster.get("displayName"))
        ]
        if len(matches) != 1:
            names = ", ".join(repr(cluster.get("name")) for cluster in clusters)
            raise UsageError(f"name one of Cloudera Manager's clusters with --cm-cluster: {names}")
        return parse_string(matches[0].get("name"))
