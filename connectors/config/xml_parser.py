"""Parses Hadoop's configuration XML within limits, and follows its XIncludes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from simulator.errors import ConfigurationError
from simulator.hadoop.redaction import redact_secrets

MAX_FILE_BYTES = 64 * 2**20

# The parser allocates an object for each of these. A job's configuration has about 20,000.
_MARKUP_CHARACTERS = b"<&\"'\r\n"
_MAX_MARKUP_COUNT = 1_000_000
_MAX_INCLUDE_COUNT = 100  # of one file, with nested includes
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]{0,100}encoding\s*=\s*["']([\w.-]+)""")
_XINCLUDE_NAMESPACE = "{http://www.w3.org/2001/XInclude}"


def parse_xml(xml: bytes, name: str, allow_entities: bool = False) -> Element:
    """Return the root of the configuration `xml`. `name` identifies it in error messages.

    External entities are never read. Internal ones can multiply the size of a document, so
    only a local site file may declare them (`allow_entities`).
    """
    _check_size(xml, name)
    document = _decode_xml(xml, name)
    if not allow_entities and _declares_entity(document):
        raise ConfigurationError(f"{name} declares an XML entity, which Hadoop never writes")
    try:
        root = ElementTree.fromstring(document)
    except ElementTree.ParseError as error:
        cause = str(error).rpartition(": line ")[0]
        raise ConfigurationError(
            f"{name}, line {error.position[0]}: broken XML ({cause})"
        ) from None
    except (ValueError, LookupError) as error:
        raise ConfigurationError(f"{name}, line 1: broken XML ({error})") from None
    if root.tag.startswith("{") or b"xmlns" in xml:  # Hadoop compares local names
        for element in root.iter():
            if not element.tag.startswith(_XINCLUDE_NAMESPACE):
                element.tag = _get_local_name(element)
    if root.tag not in ("configuration", "property"):  # an included file may be one property
        raise ConfigurationError(f"{name} holds <{root.tag[:80]}>, not a Hadoop <configuration>")
    return root


def read_xml(path: Path) -> Element:
    """Return the root of the local configuration file `path`, without following includes."""
    return parse_xml(_read_file(path), str(path), allow_entities=True)


def read_property_elements(path: Path) -> list[Element]:
    """Return the `<property>` elements of `path` and the files that it includes, in order."""
    try:
        return list(_IncludeResolver(path).read_file(path))
    except RecursionError:
        raise ConfigurationError(f"{path} nests its XML elements too deeply") from None


class _IncludeResolver:
    def __init__(self, site_file: Path) -> None:
        self._base_directory = site_file.parent  # as in Hadoop, also for a nested include
        self._open_files: list[Path] = []  # each includes the next
        self._include_count = 0

    def read_file(self, path: Path) -> Iterator[Element]:
        self._open_files.append(path)
        yield from self._find_properties([read_xml(path)])
        self._open_files.pop()

    def _find_properties(self, elements: Iterable[Element]) -> Iterator[Element]:
        for element in elements:
            if element.tag == "property":
                yield element
            elif _get_local_name(element) == "include":
                yield from self._follow_include(element)
            else:
                yield from self._find_properties(element)

    def _follow_include(self, include: Element) -> Iterator[Element]:
        href = include.get("href", "")
        url = urlsplit(href.replace("[", "%5B").replace("]", "%5D"))
        if url.scheme not in ("", "file"):
            raise self._build_error(href, "but only local files are read")
        path = self._base_directory / (unquote(url.path) if url.scheme else href)
        self._include_count += 1
        if self._include_count > _MAX_INCLUDE_COUNT:
            raise self._build_error(href, f"which makes over {_MAX_INCLUDE_COUNT} includes")
        if os.path.realpath(path) in map(os.path.realpath, self._open_files):
            raise self._build_error(href, "which includes it in turn")
        if os.path.isfile(path):
            return self.read_file(path)
        fallback = include.find("{*}fallback")
        if fallback is None:
            raise self._build_error(href, "which does not exist")
        return self._find_properties(fallback)

    def _build_error(self, href: str, problem: str) -> ConfigurationError:
        path = self._open_files[-1]
        location = str(path)
        # ElementTree keeps no line numbers.
        xml = _read_file(path)
        if attribute := re.search(rb"""href\s*=\s*["']%s["']""" % re.escape(href.encode()), xml):
            line_number = xml.count(b"\n", 0, attribute.start()) + 1
            location += f", line {line_number}"
        return ConfigurationError(f"{location}: includes {redact_secrets(href)}, {problem}")


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None


def _check_size(xml: bytes, name: str) -> None:
    if len(xml) > MAX_FILE_BYTES:
        raise ConfigurationError(f"{name} is over {MAX_FILE_BYTES >> 20} MB: not a configuration")
    if len(xml) > _MAX_MARKUP_COUNT and sum(map(xml.count, _MARKUP_CHARACTERS)) > _MAX_MARKUP_COUNT:
        raise ConfigurationError(
            f"{name} has over {_MAX_MARKUP_COUNT:,} tags, quotes and lines: not a configuration"
        )


def _decode_xml(xml: bytes, name: str) -> bytes | str:
    """Decode `xml` if it declares another encoding than UTF-8, since expat lacks GBK and others."""
    declared = _DECLARED_ENCODING.match(xml)
    if not declared or declared[1].upper() == b"UTF-8":
        return xml
    try:
        return xml.decode(declared[1].decode())
    except (ValueError, LookupError) as error:
        raise ConfigurationError(f"{name}, line 1: broken XML ({error})") from None


def _declares_entity(document: bytes | str) -> bool:
    if isinstance(document, str):
        return "<!ENTITY" in document
    return any("<!ENTITY".encode(codec) in document for codec in ("ascii", "utf-16le", "utf-16be"))


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
