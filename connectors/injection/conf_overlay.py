"""The overlay: a private copy of the configuration directory, with settings added.

It is the only channel that reaches every driver, including those that ignore `-D`.
"""

from __future__ import annotations

import glob
import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from connectors.config.reader import SITE_FILES, SiteConf
from connectors.config.writer import render_site_xml
from connectors.config.xml_parser import read_xml
from connectors.injection.conf_directory import can_redirect, is_same_directory
from simulator.errors import ConfigurationError
from simulator.hadoop.mapreduce import keys

_ENVIRONMENT_SCRIPTS = ("hadoop-env.sh", "mapred-env.sh", "yarn-env.sh")
_UNTUNED_SUBDIRECTORY = "mrtune-untuned"
# In the arguments of `hadoop`, these mark a front end or a driver that may start Tez.
_OTHER_ENGINE_ARGUMENT = (
    r"org\.apache\.(hadoop\.hive|hive|pig|tez)\.|(^|/)(pig|tez)[^/]*\.jar$|yarn-tez"
)


class Overlay(NamedTuple):
    root: Path  # has the settings
    entry_directory: Path  # the command's HADOOP_CONF_DIR: `root`, or an untuned copy inside it


@contextmanager
def create_overlay(
    site: SiteConf,
    settings: Mapping[str, str],
    tag: str,
    initial_directory: Path | None = None,
    mapreduce_only: bool = False,
) -> Iterator[Overlay]:
    """Yield a temporary copy of `site.directory` in which `settings` override all but final keys.

    `initial_directory` has the hadoop-env.sh that the command sources, if `site.directory` does
    not. With `mapreduce_only`, the entry directory has no settings, and its hadoop-env.sh
    switches to them only for Hadoop commands that cannot start another engine.
    """
    original = site.directory.absolute()
    initial_directory = initial_directory or original
    overridable_settings = {
        key: value
        for key, value in settings.items()
        if keys.get_canonical_key(key) not in site.finals
    }
    root = Path(tempfile.mkdtemp(prefix=f"{tag}.conf-"))
    try:
        overlay = Overlay(root, root / _UNTUNED_SUBDIRECTORY if mapreduce_only else root)
        try:
            _populate_copy(root, original, initial_directory, overridable_settings)
            if mapreduce_only:
                overlay.entry_directory.mkdir(mode=0o700)
                _populate_copy(overlay.entry_directory, original, initial_directory, {}, root)
        except OSError as error:
            raise ConfigurationError(
                f"cannot copy {original} to {root}: {error.strerror}",
                "Set TMPDIR to a writable directory with free space.",
            ) from error
        yield overlay
    finally:
        shutil.rmtree(root, ignore_errors=True)


def share_overlay(overlay: Overlay, original: Path) -> None:
    """Let other users read what they can read in `original`, since a script may switch user."""
    original = original.resolve()
    if not all(path.stat().st_mode & stat.S_IXOTH for path in (original, *original.parents)):
        return
    for directory in (overlay.entry_directory, overlay.root):
        for path in directory.iterdir():
            if not path.is_symlink() and path.is_file():
                source = original / path.name
                is_public = not source.exists() or source.stat().st_mode & stat.S_IROTH
                path.chmod(0o644 if is_public else 0o600)
        directory.chmod(0o755)


def remove_overlays(tag: str) -> None:
    """Remove the overlays that a crashed launch with `tag` left behind."""
    for directory in Path(tempfile.gettempdir()).glob(f"{glob.escape(tag)}.conf-*"):
        shutil.rmtree(directory, ignore_errors=True)


def _populate_copy(
    copy: Path,
    original: Path,
    initial_directory: Path,
    settings: Mapping[str, str],
    tuned_copy: Path | None = None,
) -> None:
    # Which site file loads last depends on the driver, so all but core-site.xml get the settings.
    for name in SITE_FILES:
        if (original / name).is_file():
            added_settings = {} if name == "core-site.xml" else settings
            root = _read_relocatable_xml(original / name)
            (copy / name).write_bytes(render_site_xml(added_settings, root))
        elif name == "mapred-site.xml":
            (copy / name).write_bytes(render_site_xml(settings))

    scripts = {}
    for name in _ENVIRONMENT_SCRIPTS:
        if can_redirect(original / name):
            scripts[name] = _render_source_line(original / name) + _render_switch(original, copy)
    starts_elsewhere = not is_same_directory(initial_directory, original)
    if starts_elsewhere or tuned_copy:
        script = _render_source_line(initial_directory / "hadoop-env.sh")
        if starts_elsewhere:
            script = f"HADOOP_CONF_DIR={shlex.quote(str(initial_directory))}\n{script}"
        script += _render_switch(original, copy)
        if tuned_copy:
            script += f"if ! grep -zqE '{_OTHER_ENGINE_ARGUMENT}' /proc/$$/cmdline; then\n"
            script += f"{_render_switch(copy, tuned_copy)}fi\n"
        scripts["hadoop-env.sh"] = script
    for name, script in scripts.items():
        (copy / name).write_bytes(os.fsencode(script))

    # Links, so that key stores are not duplicated and need not be readable.
    for path in original.iterdir():
        if os.path.exists(path) and not (copy / path.name).exists():
            (copy / path.name).symlink_to(path)


def _render_source_line(script: Path) -> str:
    return f". {shlex.quote(str(script))}\n" if os.path.isfile(script) else ""


def _render_switch(old: Path, new: Path) -> str:
    """Return shell code that changes each variable that names `old` to `new`, and no other."""
    return "".join(
        f'if [ "${{{variable}:-}}" -ef {shlex.quote(str(old))} ]; then '
        f"{variable}={shlex.quote(str(new))}; fi\n"
        for variable in ("HADOOP_CONF_DIR", "YARN_CONF_DIR")
    )


def _read_relocatable_xml(path: Path) -> Element:
    """Parse `path`, and make its includes from outside its directory absolute."""
    root = read_xml(path)
    for include in root.iterfind(".//{*}include"):
        href = include.get("href", "")
        if os.path.normpath(href).startswith(".."):
            include.set("href", str((path.parent / href).resolve()))
    return root
