"""Reads site files and recorded job configurations with Hadoop's rules of precedence.

`mrtune run` uses this module, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from connectors.config.hadoop_defaults import DEFAULTS, DEFAULTS_BY_SITE_FILE
from connectors.config.installation import find_installation, get_initial_conf_directory
from connectors.config.substitution import get_expanded_value
from connectors.config.xml_parser import parse_xml, read_property_elements
from simulator.errors import ClusterError, ConfigurationError
from simulator.hadoop.mapreduce import keys

SITE_FILES = ("core-site.xml", "hdfs-site.xml", "mapred-site.xml", "yarn-site.xml")  # later wins


class Properties:
    """Unexpanded values by canonical key. The last value wins, unless an earlier one is final."""

    def __init__(self, elements: Iterable[Element]) -> None:
        self.values: dict[str, str] = {}
        self.finals: set[str] = set()
        self._elements: dict[str, Element] = {}
        self.add_elements(elements)

    def add_elements(self, elements: Iterable[Element]) -> None:
        for element in elements:
            fields = {child.tag: child.text for child in element if child.text}
            key = keys.get_canonical_key((fields.get("name") or element.get("name") or "").strip())
            if not key or key in self.finals:
                continue
            if value := fields.get("value") or element.get("value"):
                self.values[key] = value
                self._elements[key] = element
            if (fields.get("final") or element.get("final")) == "true":
                self.finals.add(key)

    def get_sources(self, key: str) -> list[str]:
        """Return the sources that Hadoop recorded for the value of `key`, oldest first."""
        element = self._elements[key]
        sources = [element.get("source"), *(source.text for source in element.iterfind("source"))]
        return [source.strip() for source in sources if source]


@dataclass(frozen=True)
class SiteConf:
    """The site files of one configuration directory."""

    values: dict[str, str]  # unexpanded
    finals: frozenset[str]
    directory: Path
    # Keys that are set in too early a file, so that a *-default.xml overrides them:
    undone: dict[str, str] = field(default_factory=dict)  # the file where each would count
    undone_values: dict[str, str] = field(default_factory=dict)  # the value as written

    @property
    def secured(self) -> bool:
        return self.get("hadoop.security.authentication").lower() == "kerberos"

    def get(self, key: str) -> str:
        """Return `read(key)` trimmed, as Hadoop reads an address, path or number; "" if unset."""
        return (self.read(key) or "").strip()

    def read(self, key: str, hide_secrets: bool = False) -> str | None:
        """Return the exact string that Hadoop reads, with its default and variables applied."""
        return get_expanded_value(key, self._get_raw_value, hide_secrets)

    def _get_raw_value(self, key: str) -> str | None:
        key = keys.get_canonical_key(key)
        return self.values.get(key, DEFAULTS.get(key))


def parse_properties(xml: bytes, name: str) -> Properties:
    """Parse `xml` from a job or a server. Its includes are ignored: they would read local files."""
    return Properties(parse_xml(xml, name).iter("property"))


def read_properties(*paths: Path) -> Properties:
    """Read the local files `paths` in order, with the files that they include."""
    return Properties(element for path in paths for element in read_property_elements(path))


def load_site_conf(directory: Path | None = None) -> SiteConf:
    """Read the site files in `directory`: by default HADOOP_CONF_DIR, or the installation's."""
    if directory is None:
        directory = get_initial_conf_directory(find_installation("hadoop", os.environ), os.environ)
    if os.path.isdir(directory) and not os.access(directory, os.X_OK):
        raise ConfigurationError(f"cannot read {directory}: Permission denied")
    existing_files = [name for name in SITE_FILES if os.path.lexists(directory / name)]
    if not existing_files:
        raise ClusterError(
            f"{directory} holds no Hadoop site files",
            "Set HADOOP_CONF_DIR to your cluster's configuration directory, "
            "or use `mrtune sandbox exec`.",
        )
    properties = Properties(())
    undone, undone_values = {}, {}
    for name in SITE_FILES:
        for key in DEFAULTS_BY_SITE_FILE[name].keys() - properties.finals:
            if key in properties.values:
                undone[key] = name
                undone_values[key] = properties.values.pop(key)
        if name in existing_files:
            properties.add_elements(read_property_elements(directory / name))
    undone_keys = sorted(undone.keys() - properties.values.keys())
    return SiteConf(
        properties.values,
        frozenset(properties.finals),
        directory.absolute(),
        undone={key: undone[key] for key in undone_keys},
        undone_values={key: undone_values[key] for key in undone_keys},
    )
