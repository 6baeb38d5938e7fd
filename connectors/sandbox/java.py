"""Finds a Java that Hadoop runs on."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from connectors.sandbox.layout import get_cache_directory
from simulator.errors import MissingProgramError

MAX_JAVA_VERSION = 25
SYSTEM_JAVAS = Path("/usr/lib/jvm")
_FLAGS_BY_FIRST_VERSION = (
    (8, "-Djava.net.preferIPv4Stack=true"),
    (9, "--add-opens=java.base/java.lang=ALL-UNNAMED"),
    # Without these, every command prints eight lines of warnings.
    (24, "--enable-native-access=ALL-UNNAMED"),
    (24, "--sun-misc-unsafe-memory-access=allow"),
)


@dataclass(frozen=True)
class Java:
    home: Path
    version: int

    def build_command(self) -> list[str]:
        """Return the JVM command of daemons and clients. Hadoop sets the flags of containers."""
        flags = [
            flag for first_version, flag in _FLAGS_BY_FIRST_VERSION if self.version >= first_version
        ]
        return [str(self.home / "bin/java"), *flags]


def get_install_hint(version: int = MAX_JAVA_VERSION) -> str:
    return (
        f"Install Java {version} (`sudo apt-get install openjdk-{version}-jdk-headless` or "
        f"`sudo dnf install java-{version}-openjdk-devel`), or point JAVA_HOME at it."
    )


def find_java(min_version: int, max_version: int = MAX_JAVA_VERSION) -> Java:
    """Return the user's Java, from JAVA_HOME or else PATH, if its version is in range."""
    return _probe_java(os.environ.get("JAVA_HOME"), min_version, max_version)


def find_java_8() -> Java:
    """Return a Java 8 for Hadoop 2. It is rarely the default, so more locations are searched."""
    cached_home = get_cache_directory() / "java-8"
    for home in (os.environ.get("JAVA_HOME"), cached_home, *sorted(SYSTEM_JAVAS.glob("*8*"))):
        with suppress(MissingProgramError):
            return _probe_java(home, 8, 8)
    raise MissingProgramError(
        f"Hadoop 2 needs Java 8, and there is none in JAVA_HOME or {SYSTEM_JAVAS}",
        "Install it (`sudo apt-get install openjdk-8-jdk-headless`, `sudo dnf install "
        f"java-1.8.0-openjdk-devel` or `micromamba create -p {cached_home} -c conda-forge "
        "openjdk=8`), or point JAVA_HOME at it.",
    )


def _probe_java(home: str | Path | None, min_version: int, max_version: int) -> Java:
    install_hint = get_install_hint(MAX_JAVA_VERSION if max_version == MAX_JAVA_VERSION else 17)
    program = shutil.which(f"{home}/bin/java" if home else "java")
    if program is None:
        location = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise MissingProgramError(f"there is no Java {location}", install_hint)
    settings_output = subprocess.run(
        [program, "-XshowSettings:properties", "-version"], capture_output=True, text=True
    ).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', settings_output)
    if version is None:
        raise MissingProgramError(f"{program} is not a working Java", install_hint)
    if not min_version <= int(version[1]) <= max_version:
        raise MissingProgramError(
            f"{program} is Java {version[1]}; the sandbox needs {min_version} to {max_version}",
            install_hint,
        )
    # The program on PATH may be a version manager's script, so the JVM is queried.
    home_property = re.search(r"java\.home = (.+)", settings_output)
    runtime = Path(home_property[1]) if home_property else Path(program).parents[1]
    inside_jdk = (runtime.parent / "bin/javac").exists() and runtime.name == "jre"  # as in Java 8
    return Java(runtime.parent if inside_jdk else runtime, int(version[1]))
