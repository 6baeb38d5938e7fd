"""The Hadoop releases and YARN schedulers that the sandbox can run."""

from dataclasses import dataclass

from simulator.errors import UsageError

DEFAULT_HADOOP = "3.4"
DEFAULT_SCHEDULER = "capacity"


@dataclass(frozen=True)
class Release:
    version: str
    tools_version: str  # of the examples, streaming and DistCp
    java: int  # the minimum version; Hadoop 2 runs on no newer one
    maven_options: tuple[str, ...] = ()


# With a second ASM, WebHDFS answers 503; with a second logger, every command warns of it.
_EXCLUDE_DUPLICATES = ("-DexcludeGroupIds=org.ow2.asm", "-DexcludeArtifactIds=slf4j-log4j12")
RELEASES = {
    "2.10": Release("2.10.2", "2.10.2", java=8, maven_options=_EXCLUDE_DUPLICATES),
    # Not every Maven mirror has these releases' own tools, and those of 3.4.2 run on them.
    "3.4": Release("3.4.3", "3.4.2", java=17),
    "3.5": Release("3.5.0", "3.4.2", java=17),
}


def parse_release_name(version: str) -> str:
    """Return the key of RELEASES that `version` names: `3.4` for `3.4` or `3.4.3`."""
    for name, release in RELEASES.items():
        if version.strip() in (name, release.version):
            return name
    available = ", ".join(release.version for release in RELEASES.values())
    raise UsageError(
        f"the sandbox has no Hadoop {version!r}, only {available}",
        "For another, point HADOOP_HOME at it and leave out --hadoop.",
    )
