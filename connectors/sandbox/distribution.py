"""Hadoop's jars and a Java for them: an installed Hadoop, or Apache's jars through Maven."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from connectors.sandbox.java import MAX_JAVA_VERSION, Java, find_java, find_java_8
from connectors.sandbox.layout import get_cache_directory, require_plain_path
from connectors.sandbox.releases import DEFAULT_HADOOP, RELEASES, Release
from simulator.errors import ConfigurationError, MissingProgramError
from simulator.hadoop.cluster import parse_version

POM = Path(__file__).with_name("pom.xml")


@dataclass(frozen=True)
class Distribution:
    java: Java
    classpath: list[str]
    examples_jar: Path
    streaming_jar: Path
    version: str


def find_distribution(
    report_progress: Callable[[str], None], hadoop: str | None = None
) -> Distribution:
    """Return the release named `hadoop`; without a name, that in HADOOP_HOME or the default."""
    if not hadoop and (home := os.environ.get("HADOOP_HOME")):
        return _inspect_installation(Path(home).resolve())
    release = RELEASES[hadoop or DEFAULT_HADOOP]
    java = find_java_8() if release.java == 8 else find_java(min_version=release.java)
    jars = _ensure_cached_jars(release, report_progress)
    examples = _find_jar(jars, "mapreduce-examples")
    streaming = _find_jar(jars, "streaming")
    return Distribution(java, [f"{jars}/*"], examples, streaming, release.version)


def _inspect_installation(home: Path) -> Distribution:
    require_plain_path(home, "HADOOP_HOME")
    share = home / "share/hadoop"
    if not share.is_dir():
        raise ConfigurationError(
            f"HADOOP_HOME ({home}) has no share/hadoop",
            "Point it at an unpacked Apache release, or unset it to have the jars fetched.",
        )
    parts = [share / part for part in ("common", "hdfs", "mapreduce", "yarn")]
    classpath = [f"{directory}/*" for part in parts for directory in (part / "lib", part)]
    distcp = map(str, share.glob("tools/lib/hadoop-distcp-*.jar"))
    examples = _find_jar(share / "mapreduce", "mapreduce-examples")
    version = examples.stem.removeprefix("hadoop-mapreduce-examples-")
    # Java 23 disabled Subject.getSubject, which older releases need.
    max_java_version = 22 if parse_version(version) < (3, 4, 3) else MAX_JAVA_VERSION
    return Distribution(
        find_java(min_version=8, max_version=max_java_version),
        [str(share / "hdfs"), *classpath, f"{share}/yarn/timelineservice/*", *distcp],
        examples,
        _find_jar(share / "tools/lib", "streaming"),
        version,
    )


def _find_jar(directory: Path, name: str) -> Path:
    for jar in directory.glob(f"hadoop-{name}-*.jar"):
        return jar
    raise ConfigurationError(f"there is no hadoop-{name} jar in {directory}")


def _ensure_cached_jars(release: Release, report_progress: Callable[[str], None]) -> Path:
    cache = get_cache_directory()
    require_plain_path(cache, "XDG_CACHE_HOME")
    build_digest = hashlib.sha256(POM.read_bytes() + repr(release).encode()).hexdigest()[:12]
    jars = cache / f"hadoop-{release.version}-{build_digest}"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "lock"):
            if not jars.is_dir():
                report_progress(
                    f"Fetching Hadoop {release.version} with Maven (once, about 100 MB)"
                )
                _fetch_jars(release, jars)
    except OSError as error:
        raise ConfigurationError(
            f"cannot keep Hadoop's jars in {cache}: {error.strerror}", "Set XDG_CACHE_HOME."
        ) from error
    return jars


def _fetch_jars(release: Release, jars: Path) -> None:
    """Run Maven on the user's own Java, which trusts the certificate of their mirror."""
    if shutil.which("mvn") is None:
        raise MissingProgramError(
            "Maven, which fetches Hadoop's jars, is not on PATH",
            "Install it (`sudo apt-get install maven` or `sudo dnf install maven`), "
            "or set HADOOP_HOME.",
        )
    # The directory gets its name only when complete, so a broken download is never used.
    partial = jars.with_name("partial")
    log = jars.with_name("maven.log")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    shutil.copy(POM, partial)
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=."]
    versions = [f"-Dhadoop.version={release.version}", f"-Dtools.version={release.tools_version}"]
    with log.open("w") as output:
        maven = subprocess.run(
            ["mvn", "--batch-mode", *goal, *versions, *release.maven_options],
            cwd=partial,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    if maven.returncode:
        raise ConfigurationError(
            "Maven could not fetch Hadoop's jars",
            "Check the network and the mirror or proxy in ~/.m2/settings.xml. "
            f"Maven's output is in {log}",
        )
    partial.rename(jars)
