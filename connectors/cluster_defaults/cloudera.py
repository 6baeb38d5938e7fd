"""Defaults in Cloudera Manager: the parameters of YARN's base gateway group."""

import hashlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from connectors.cluster_defaults import ClouderaAddress
from connectors.cluster_defaults.cloudera_api import YarnService
from connectors.cluster_defaults.edits import Edit, EditKind, Texts, plan_property_edits
from connectors.config.reader import SITE_FILES, Properties, SiteConf, parse_properties
from connectors.http.json_values import JsonObject, parse_float, parse_string
from simulator.errors import ClusterError
from simulator.hadoop import jvm
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.redaction import redact_secrets
from simulator.units import MB

# A text of <property> elements, for keys that have no parameter of their own.
_SAFETY_VALVE = "mapreduce_client_config_safety_valve"

# Cloudera stores a JVM's heap in bytes, apart from its other options, and joins them for clients.
_JVM_PARAMETERS = {
    "mapreduce.map.java.opts": ("mapreduce_map_java_opts", "mapreduce_map_java_opts_max_heap"),
    "mapreduce.reduce.java.opts": (
        "mapreduce_reduce_java_opts",
        "mapreduce_reduce_java_opts_max_heap",
    ),
    "yarn.app.mapreduce.am.command-opts": (
        "yarn_app_mapreduce_am_command_opts",
        "yarn_app_mapreduce_am_max_heap",
    ),
}
_REDACTION_MASK = re.compile(r"REDACTED|\*{6}")


class ClouderaManager:
    """A `Target` whose locations are parameter names. Cloudera's revision history is the backup."""

    def __init__(self, url: str, login: tuple[str, str], cluster: str | None = None) -> None:
        self._yarn = YarnService(url, login, cluster)
        groups = self._yarn.fetch_gateway_groups()
        base_groups = [parse_string(group.get("name")) for group in groups if group.get("base")]
        if len(base_groups) != 1:
            raise ClusterError("Cloudera Manager lists no base group of YARN gateways")
        self._base_group = base_groups[0]
        self._other_groups = [
            parse_string(group.get("name")) for group in groups if not group.get("base")
        ]
        self.name = f"Cloudera Manager, {self._yarn.cluster}, {self._base_group}"
        self.address = ClouderaAddress(url, self._yarn.cluster)

    def load_site_conf(self) -> SiteConf:
        files = self._yarn.fetch_client_files()
        if "mapred-site.xml" not in files:
            raise ClusterError("Cloudera Manager's client configuration lacks mapred-site.xml")
        values: dict[str, str] = {}
        finals: set[str] = set()
        for file_name in SITE_FILES:
            if file_name in files:
                properties = _parse_file(files[file_name], file_name)
                values |= {
                    key: value for key, value in properties.values.items() if key not in finals
                }
                finals |= properties.finals
        return SiteConf(values, frozenset(finals), Path())

    def plan_edits(self, settings: Mapping[str, str]) -> list[Edit]:
        parameters = self._yarn.fetch_parameters(self._base_group)
        valve_text = _get_explicit_value(parameters.get(_SAFETY_VALVE, {}))
        valve_xml = f"<configuration>{valve_text or ''}</configuration>".encode()
        valve_keys = _parse_file(valve_xml, _SAFETY_VALVE).values.keys()
        edits = []
        valve_settings = {}
        for key, value in settings.items():
            # The safety valve overrides a named parameter, so a key that it has changes there.
            new_values = {} if key in valve_keys else _convert_setting(parameters, key, value)
            if not new_values:
                valve_settings[key] = value
            edits += [
                Edit(name, key, EditKind.SET_TEXT, _get_explicit_value(parameters[name]), text)
                for name, text in new_values.items()
                if text != _get_effective_value(parameters[name])
            ]
        if valve_settings and _SAFETY_VALVE not in parameters:
            raise ClusterError(f"Cloudera Manager has no parameter for {', '.join(valve_settings)}")
        return edits + plan_property_edits(
            _SAFETY_VALVE, valve_text, valve_settings, has_root=False
        )

    def list_notes(self) -> list[str]:
        if not self._other_groups:
            return []
        return [f"Gateways in other groups keep their own values: {', '.join(self._other_groups)}."]

    def read_texts(self, locations: Collection[str]) -> Texts:
        parameters = self._yarn.fetch_parameters(self._base_group)
        texts = {name: _get_explicit_value(parameters.get(name, {})) for name in locations}
        for name, text in texts.items():
            if _REDACTION_MASK.search(text or ""):  # writing it back would lose the redacted part
                raise ClusterError(
                    f"Cloudera Manager redacts part of {name}, so mrtune cannot change it",
                    "Make the change in Cloudera Manager",
                )
        return texts

    def write_texts(self, old_texts: Texts, new_texts: Texts, label: str) -> None:
        changes = {name: text for name, text in new_texts.items() if text != old_texts[name]}
        if not changes:
            return
        if self.read_texts(old_texts) != old_texts:  # the API has no conditional update
            raise ClusterError(f"{self.name} was modified concurrently", "Run the command again")
        self._yarn.update_parameters(self._base_group, changes, label)
        for name, parameter in self._yarn.fetch_parameters(self._base_group).items():
            if name not in changes:
                continue
            if (_get_explicit_value(parameter) or "").strip() != (changes[name] or "").strip():
                raise ClusterError(f"Cloudera Manager did not store the new value of {name}")
            if parameter.get("validationState") == "ERROR":
                message = redact_secrets(parse_string(parameter.get("validationMessage")))
                raise ClusterError(f"Cloudera Manager rejects the new value of {name}: {message}")

    def create_backups(self, texts: Texts, label: str) -> list[str]:
        return []

    def has_backups(self, locations: Collection[str], label: str) -> bool:
        return False

    def delete_backups(self, locations: Collection[str], label: str) -> None:
        pass

    def has_undeployed_changes(self) -> bool:
        return self._yarn.is_client_config_stale()

    def compute_fingerprint(self, excluded_keys: Collection[str]) -> str:
        """Return a digest that reveals other changes once mrtune's has made the service stale.

        Change records store it, so its input must stay as it is.
        """
        parts: list[object] = []
        for file_name, content in sorted(self._yarn.fetch_client_files().items()):
            if file_name in SITE_FILES:
                properties = _parse_file(content, file_name)
                items = [item for item in properties.values.items() if item[0] not in excluded_keys]
                parts.append((file_name, sorted(items), sorted(properties.finals)))
            elif not file_name.startswith("__cloudera"):  # Cloudera's own metadata
                parts.append((file_name, content))
        for group in sorted(self._other_groups):
            parameters = self._yarn.fetch_parameters(group)
            parts.append(
                [(name, _get_explicit_value(parameters[name])) for name in sorted(parameters)]
            )
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def deploy_changes(self) -> None:
        self._yarn.deploy_client_config()


def remove_heap_flag(options: str) -> str:
    return jvm.write_flag(options, "heap", 0).removesuffix("-Xmx0m").strip()


def _parse_file(content: bytes, file_name: str) -> Properties:
    return parse_properties(content, f"Cloudera Manager's {file_name}")


def _get_explicit_value(parameter: JsonObject) -> str | None:
    return None if parameter.get("value") is None else parse_string(parameter["value"])


def _get_effective_value(parameter: JsonObject) -> str:
    value = _get_explicit_value(parameter)
    return parse_string(parameter.get("default")) if value is None else value


def _convert_setting(parameters: Mapping[str, JsonObject], key: str, value: str) -> dict[str, str]:
    """Return the parameter values that set the Hadoop `key` to `value`; empty if none can."""
    if key not in _JVM_PARAMETERS:
        return {
            name: value
            for name, parameter in parameters.items()
            if keys.get_canonical_key(parse_string(parameter.get("relatedName"))) == key
        }
    options_name, heap_name = _JVM_PARAMETERS[key]
    if options_name not in parameters or heap_name not in parameters:
        return {}
    new_values = {options_name: remove_heap_flag(value)}
    heap_mb = jvm.read_flag(value, "heap") or 0  # 0 derives it from the container
    current_heap_bytes = parse_float(_get_effective_value(parameters[heap_name])) or 0
    if current_heap_bytes // MB != heap_mb:
        new_values[heap_name] = str(heap_mb * MB)
    return new_values
