"""The context digest: the code, site configuration and permissions that settings are valid for."""

from __future__ import annotations

import os
import re
import shutil
import zlib
from collections.abc import Mapping, Sequence

from connectors.config.reader import SiteConf
from connectors.injection.command import find_definitions
from simulator.hadoop.mapreduce import keys
from tuner.wrapper.launch_metadata import compute_digest

CODE_SUFFIXES = (".jar", ".py", ".sh", ".rb", ".pl", ".R", ".hql", ".sql", ".q", ".pig")

# Scripts compute the task counts from each run's input.
_COMPARED_KEYS = keys.CONTEXT_KEYS - {"mapreduce.job.maps", "mapreduce.job.reduces"}
_CHECKSUM_TAIL_BYTES = 2**20  # a jar ends with the checksums of all its entries
_JVM_PROPERTY = re.compile(r"(?<!\S)-D\S+")  # in JVM options, where it may hold the date
# Group 1 precedes a literal password in a script. This is much narrower than `redact_secrets`,
# because each match changes a stored digest, and random tokens cannot be guessed anyway.
_SCRIPT_PASSWORD = (
    rb"""(?i)((?:passw(?:or)?d|passphrase|secret|(?<![a-z])(?:pass|pwd?))"""
    rb"""(?:=|["']? *[=:] *(?=["']))|--password +|identified by +"""
    rb"""|(?:beeline|mysql)\b[^\n]{0,200}? -p ?|://[^\s/:@]+:(?=[^\s/@]+@))"""
    rb"""(?:"[^"$`\n][^"\n]*"|'[^'\n]+'|[^\s"'$`(][^\s(]*(?!\S))"""
)


def find_named_files(command: Sequence[str]) -> set[str]:
    """Return the existing local paths in `command`, also in lists such as `-files a.py,b.py#c`."""
    arguments = command if "/" in command[0] else command[1:]  # a bare program name is on PATH
    words = set(arguments)
    for argument in arguments:
        words.update(re.split(r"[,=#\s]", argument))
    return set(filter(os.path.exists, words))


def compute_context_digest(command: Sequence[str], site: SiteConf, allow: Sequence[str]) -> str:
    """Return the context digest. It is stored, so it must not change between releases."""
    code_files = {name for name in find_named_files(command) if name.endswith(CODE_SUFFIXES)}
    code_files.add(shutil.which(command[0]) or "")
    checksums = sorted(_compute_checksum(name) for name in code_files if os.path.isfile(name))
    conf = {**site.undone_values, **site.values}
    for definition in find_definitions(command):
        conf[keys.get_canonical_key(definition.key)] = definition.value
    return compute_digest(checksums, _select_context_values(conf), allow)


def compute_site_digest(site_values: Mapping[str, str]) -> str:
    """Return a digest that changes when an edit of the site files changes jobs' contexts."""
    return compute_digest(_select_context_values(site_values))


def _select_context_values(conf: Mapping[str, str]) -> dict[str, str]:
    return {
        key: _JVM_PROPERTY.sub("", keys.redact_for_digest(conf[key]))
        for key in sorted(_COMPARED_KEYS & conf.keys())
    }


def _compute_checksum(path: str) -> tuple[int, int]:
    """Return the size and CRC of a file without its passwords. Its mtime differs between hosts."""
    with open(path, "rb") as file:
        offset = max(file.seek(0, os.SEEK_END) - _CHECKSUM_TAIL_BYTES, 0)
        file.seek(offset)
        content = file.read()
    if b"\0" not in content:
        content = re.sub(_SCRIPT_PASSWORD, rb"\1", content)
    return offset + len(content), zlib.crc32(content)
