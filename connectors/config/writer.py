"""Writes Hadoop's configuration XML."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from connectors.local.files import write_atomically


def render_site_xml(settings: Mapping[str, str], root: ElementTree.Element | None = None) -> bytes:
    """Return a site file with `settings`, appended to the parsed file `root` if one is given.

    The last entry of a file wins, also over a deprecated name of its key and over includes.
    """
    if root is None:
        root = ElementTree.Element("configuration")
    root.text = root.text or "\n"
    for key, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = key
        # Hadoop skips an empty value, and would keep the earlier one.
        ElementTree.SubElement(entry, "value").text = value or " "
        entry.tail = "\n"
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def write_settings(path: Path, settings: Mapping[str, str]) -> None:
    """Atomically replace `path` with a site file that holds only `settings`. Raises OSError."""
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, render_site_xml(settings))
