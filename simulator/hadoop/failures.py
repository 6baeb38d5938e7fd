"""Classifies the failure of a YARN container from its diagnostics."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from simulator.hadoop.enums import StrEnum

if TYPE_CHECKING:
    from simulator.hadoop.application import ApplicationRun


class Role(StrEnum):
    """The kind of container that a parameter or a failure concerns. The values are stored."""

    MAP = "map"
    REDUCE = "reduce"
    AM = "master"


class FailureCause(StrEnum):
    """Why an attempt failed. The values are stored."""

    VIRTUAL_MEMORY = "virtual memory"
    PHYSICAL_MEMORY = "physical memory"
    HEAP = "heap"
    TIMEOUT = "timeout"
    CONTAINER_TOO_LARGE = "container too large"
    CODEC = "codec"
    JVM_FLAGS = "JVM flags"
    DISK = "disk"  # the NodeManager's local directories are full or unusable
    NODE = "node"
    KILLED = "killed"  # SIGKILL with no explanation, typically from the kernel's OOM killer
    UNKNOWN = "unknown"


class Failure(NamedTuple):
    role: Role
    cause: FailureCause


# Case-insensitive. The first match wins, so specific patterns precede general ones.
# summarize_diagnostics keeps whatever they match, so none may match arbitrary text.
CAUSE_PATTERNS = {
    FailureCause.VIRTUAL_MEMORY: r"beyond (?:the )?'?virtual'? memory limits?",
    FailureCause.PHYSICAL_MEMORY: r"beyond (?:the )?'?physical'? memory limits?",
    FailureCause.HEAP: r"OutOfMemoryError(?!: (?:unable to create|Metaspace|PermGen))"
    r"|Java heap space|GC overhead limit",
    FailureCause.TIMEOUT: r"timed out after \d{1,9} secs|failed to report status"
    r"|task(?:TimedOut|Stuck): true",
    FailureCause.CONTAINER_TOO_LARGE: r"max container capability"
    r"|InvalidResourceRequest(?:Exception)?",
    FailureCause.CODEC: r"native (?:(?:snappy|zstandard|zstd|lz4|lzo|zlib|bzip2|hadoop) )?"
    r"library not available|native-lzo library not available"
    r"|Compression codec [\w.$]{1,200} (?:was )?not found"
    r"|(?:java\.lang\.)?(?:UnsatisfiedLinkError: (?:no |Cannot load )?"
    r"|NoClassDefFoundError: (?:Could not initialize class )?)"
    r"[\w./$-]{0,200}(?:lz4|lzo|snappy|zstd|gplcompression|io[./]compress)[\w./$-]{0,200}",
    FailureCause.JVM_FLAGS: r"Unrecognized VM option|Could not create the Java Virtual Machine"
    r"|Multiple garbage collectors|Conflicting collector|during initialization of VM",
    FailureCause.DISK: r"No space left|DiskErrorException|DiskOutOfSpaceException"
    r"|Could not find any valid local directory|No space available in any of the local",
    FailureCause.NODE: r"unusable node|\*lost\* node|preempted|too many fetch[ -]failures",
}
_SIGKILL = re.compile(r"(?:exit ?code|failed with code)(?: is)?[ :=]*137\b", re.IGNORECASE)
# The ApplicationMaster also sends SIGKILL, to the container of a task that has already failed.
_EXPLAINED_KILL = re.compile(
    r"killed by the ApplicationMaster|^(?:Speculation|Task KILL|Error: (?!.*code 137))",
    re.MULTILINE,
)

_CAUSE_DESCRIPTIONS = {
    FailureCause.VIRTUAL_MEMORY: "virtual memory limit",
    FailureCause.PHYSICAL_MEMORY: "physical memory limit",
    FailureCause.HEAP: "Java heap space",
    FailureCause.DISK: "local disk full or unusable",
    FailureCause.NODE: "node lost or container preempted",
    FailureCause.KILLED: "killed with exit code 137",
}


@lru_cache(maxsize=256)
def classify_failure(diagnostics: str) -> FailureCause:
    """Return the cause that `diagnostics` names. Exit code 143 is no evidence of any cause."""
    for cause, pattern in CAUSE_PATTERNS.items():
        if re.search(pattern, diagnostics, re.IGNORECASE):
            return cause
    if _SIGKILL.search(diagnostics) and not _EXPLAINED_KILL.search(diagnostics):
        return FailureCause.KILLED
    return FailureCause.UNKNOWN


def extract_failures(runs: Iterable[ApplicationRun]) -> list[Failure]:
    """Return one failure for each failed attempt, and for each run that failed without one."""
    return [failure for run in runs for failure in run.list_failures()]


def describe_failures(failures: Iterable[Failure]) -> str:
    """Return text such as `2 map attempts failed (Java heap space)`, most frequent first."""
    descriptions = []
    for (role, cause), count in Counter(failures).most_common():
        plural = "" if count == 1 else "s"
        if role == Role.AM:
            event = f"ApplicationMaster failure{plural}"
        else:
            event = f"{role} attempt{plural} failed"
        if cause != FailureCause.UNKNOWN:
            event += f" ({_CAUSE_DESCRIPTIONS.get(cause, cause)})"
        descriptions.append(f"{count} {event}")
    return "; ".join(descriptions)
