"""MapReduce configuration keys: deprecated names, variables, and the allow-list for storage."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Mapping

from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.redaction import MASK, is_secret_name, redact_secrets
from simulator.hadoop.substitution import VARIABLE

DEPRECATED_KEYS = {
    "dfs.block.size": "dfs.blocksize",
    "dfs.http.address": "dfs.namenode.http-address",
    "dfs.https.address": "dfs.namenode.https-address",
    "io.sort.factor": "mapreduce.task.io.sort.factor",
    "io.sort.mb": "mapreduce.task.io.sort.mb",
    "io.sort.spill.percent": "mapreduce.map.sort.spill.percent",
    "fs.default.name": "fs.defaultFS",
    "mapred.acls.enabled": "mapreduce.cluster.acls.enabled",
    "mapred.compress.map.output": "mapreduce.map.output.compress",
    "mapred.job.map.memory.mb": "mapreduce.map.memory.mb",
    "mapred.job.queue.name": "mapreduce.job.queuename",
    "mapred.job.reduce.input.buffer.percent": "mapreduce.reduce.input.buffer.percent",
    "mapred.job.reduce.memory.mb": "mapreduce.reduce.memory.mb",
    "mapred.job.reduce.total.mem.bytes": "mapreduce.reduce.memory.totalbytes",
    "mapred.job.shuffle.input.buffer.percent": "mapreduce.reduce.shuffle.input.buffer.percent",
    "mapred.job.shuffle.merge.percent": "mapreduce.reduce.shuffle.merge.percent",
    "mapred.map.child.java.opts": "mapreduce.map.java.opts",
    "mapred.map.output.compression.codec": "mapreduce.map.output.compress.codec",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.map.tasks.speculative.execution": "mapreduce.map.speculative",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.reduce.child.java.opts": "mapreduce.reduce.java.opts",
    "mapred.reduce.parallel.copies": "mapreduce.reduce.shuffle.parallelcopies",
    "mapred.reduce.slowstart.completed.maps": "mapreduce.job.reduce.slowstart.completedmaps",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.reduce.tasks.speculative.execution": "mapreduce.reduce.speculative",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.tasktracker.map.tasks.maximum": "mapreduce.tasktracker.map.tasks.maximum",
    "mapred.tasktracker.reduce.tasks.maximum": "mapreduce.tasktracker.reduce.tasks.maximum",
    "mapreduce.combine.class": "mapreduce.job.combine.class",
    "mapreduce.inputformat.class": "mapreduce.job.inputformat.class",
    "mapreduce.map.class": "mapreduce.job.map.class",
    "mapreduce.outputformat.class": "mapreduce.job.outputformat.class",
    "mapreduce.reduce.class": "mapreduce.job.reduce.class",
    "min.num.spills.for.combine": "mapreduce.map.combine.minspills",
}

SHARED_JVM_OPTIONS = "mapred.child.java.opts"
ADMIN_JVM_OPTIONS = {
    "map": "mapreduce.admin.map.child.java.opts",
    "reduce": "mapreduce.admin.reduce.child.java.opts",
    "master": "yarn.app.mapreduce.am.admin-command-opts",
}
HEAP_RATIO = "mapreduce.job.heap.memory-mb.ratio"
INPUT_FILES = "mapreduce.input.fileinputformat.numinputfiles"
TAGS = "mapreduce.job.tags"
NODE_MEMORY = "yarn.nodemanager.resource.memory-mb"
TASK_TIMEOUT = "mapreduce.task.timeout"
# What `mrtune run` tells the daemon. HiveServer2 lets sessions set keys with this prefix.
LAUNCH_METADATA = "mapreduce.map.mrtune.launch"
# Recorded in place of the tasks' environment, when that passes flags to their JVMs.
JVM_FLAGS_IN_ENVIRONMENT = "mrtune.jvm-flags-in-environment"
# Default keys that first shipped in a release, newest first. History records no version.
RELEASE_MARKERS = {
    "fs.s3a.downgrade.syncable.exceptions": (3, 3, 1),
    "dfs.namenode.ec.system.default.policy": (3, 0, 0),
    "mapreduce.job.running.map.limit": (2, 7, 0),
}
# Recorded in place of scripts and queries, which tell jobs apart and may hold secrets.
CODE_DIGEST = "mrtune.code-digest"
_SCRIPT_KEYS = ("stream.map.streamprocessor", "stream.reduce.streamprocessor", "hive.query.string")
CODE_KEYS = (
    "mapreduce.job.map.class",
    "mapreduce.job.reduce.class",
    "mapred.mapper.class",
    "mapred.reducer.class",
)
CLASS_KEYS = (
    *CODE_KEYS,
    "mapreduce.job.inputformat.class",
    "mapreduce.job.outputformat.class",
    "mapred.input.format.class",
    "mapred.output.format.class",
)
OUTPUT_KEYS = (
    "mapreduce.job.outputformat.class",
    "mapred.output.format.class",
    "mapred.output.committer.class",
)

# Hadoop 3's other way to size containers. These keys override those of PARAMETERS.
RESOURCE_KEYS = {
    f"{prefix}.resource.{unit}": role
    for role, prefix in (
        ("map", "mapreduce.map"),
        ("reduce", "mapreduce.reduce"),
        ("master", "yarn.app.mapreduce.am"),
    )
    for unit in ("memory", "memory-mb")
}

# The keys whose values enter the context digests of `run` and `tune`. Adding or removing one
# makes each job whose site files or command line set that key start from scratch.
CONTEXT_KEYS = frozenset(
    {
        *(parameter.key for parameter in PARAMETERS.values()),
        *ADMIN_JVM_OPTIONS.values(),
        *RELEASE_MARKERS,
        *CLASS_KEYS,
        *OUTPUT_KEYS,
        SHARED_JVM_OPTIONS,
        HEAP_RATIO,
        INPUT_FILES,
        LAUNCH_METADATA,
        "dfs.blocksize",
        "dfs.replication",
        "textinputformat.record.delimiter",
        "mapred.mapper.new-api",
        "mapreduce.job.ubertask.maxreduces",
        *RESOURCE_KEYS,
        "mapreduce.output.fileoutputformat.compress",
        "mapreduce.reduce.memory.totalbytes",
        TASK_TIMEOUT,
        "yarn.nodemanager.resource.cpu-vcores",
        NODE_MEMORY,
        "yarn.nodemanager.vmem-check-enabled",
        "yarn.nodemanager.vmem-pmem-ratio",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms",
        "yarn.resourcemanager.scheduler.class",
        "yarn.scheduler.capacity.resource-calculator",
        "yarn.scheduler.increment-allocation-mb",
        "yarn.scheduler.maximum-allocation-mb",
        "yarn.scheduler.maximum-allocation-vcores",
        "yarn.scheduler.minimum-allocation-mb",
    }
)

COMBINER_KEYS = ("mapreduce.job.combine.class", "mapred.combiner.class")
MAP_OUTPUT_COLLECTOR = "mapreduce.job.map.output.collector.class"
COMMITTER_FACTORY_KEYS = (
    "mapreduce.outputcommitter.factory.class",
    *(
        f"mapreduce.outputcommitter.factory.scheme.{scheme}"
        for scheme in ("abfs", "abfss", "file", "gs", "hdfs", "s3a", "viewfs")
    ),
    "mapreduce.outputcommitter.named.classname",
)
S3A_COMMITTER = "fs.s3a.committer.name"
JOB_NODE_LABEL = "mapreduce.job.node-label-expression"
NODE_LABEL_KEYS = {
    "map": "mapreduce.map.node-label-expression",
    "reduce": "mapreduce.reduce.node-label-expression",
    "master": "mapreduce.job.am.node-label-expression",
}

# The keys of a job's configuration that are stored and shown.
ALLOWED_KEYS = CONTEXT_KEYS | {
    *COMBINER_KEYS,
    *COMMITTER_FACTORY_KEYS,
    *NODE_LABEL_KEYS.values(),
    JOB_NODE_LABEL,
    MAP_OUTPUT_COLLECTOR,
    S3A_COMMITTER,
    "yarn.resource-types.memory-mb.increment-allocation",
}

_HADOOP_MASK = "*********(redacted)"
# Stored digests depend on these two patterns, so they never change. See redact_for_digest.
_DIGEST_SECRET_NAME = r"pass|pwd|\bpw\b|secret|token|credential|key|auth(?![.\w])|authoriz"
_DIGEST_SECRET_VALUE = re.compile(
    rf"""((?:{_DIGEST_SECRET_NAME})[\w.-]{{0,80}}(?:=|["']:\s*)"""
    r"|--[\w-]{0,40}(?:password|secret|token) +)"
    r"""(?:"[^"]*"|'[^']*'|\S)+"""
    r"|(://)(?:[^/\s@]+|[^/\s@:]+:(?!\d+/)[^\s@]{1,200})(?=@)"
    r"|(:thin:|:oci:)[^/\s@]+/[^\s@]{1,200}(?=@)",
    re.IGNORECASE,
)
_ENVIRONMENT_KEY = re.compile(r"(child|map|reduce|am|user)\.env(\.|$)")
_JVM_VARIABLE = re.compile(r"JAVA_TOOL_OPTIONS|_JAVA_OPTIONS")  # JDK_JAVA_OPTIONS too
_DATE_WORD = (
    r"(?i:(?<![a-z])(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun"
    r"|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z]))"
)
_NUMBER = re.compile(rf"(Stage-\d+)|\b[0-9a-f]{{8}}(?:-?[0-9a-f]{{4}})+\b|\d+|{_DATE_WORD}")
# These bound the time and memory that a generated configuration can take.
_MAX_VALUE_LENGTH = 2**16
_MAX_SCRIPT_LENGTH = 2**20
_MAX_KEY_COUNT = 300


def get_canonical_key(key: str) -> str:
    """Return the current name of `key`, which may be deprecated."""
    return DEPRECATED_KEYS.get(key, key)


def redact_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Return `settings` without secrets, and with MASK for keys outside ALLOWED_KEYS."""
    return {
        key: redact_secrets(value) if key in ALLOWED_KEYS else MASK
        for key, value in settings.items()
    }


def redact_for_digest(text: str) -> str:
    """Return `text` without secrets, in the form that stored digests were computed from.

    It masks whatever mrtune 0.4.0 masked, so a digest changes only if it covered a secret.
    """
    masked = _DIGEST_SECRET_VALUE.sub(lambda match: "".join(match.groups("")) + MASK, text)
    return redact_secrets(masked)


def strip_numbers(text: str) -> str:
    """Replace dates, counts and random ids with `#`, but keep the number of a Hive stage."""
    return _NUMBER.sub(lambda match: match[1] or "#", text)


def normalize_value(value: str) -> str:
    """Return `value` in a form for comparison: Hadoop 3.5's JobHistory Server writes 1.0 as 1."""
    return value.strip().removesuffix(".0")


def filter_allowed_keys(conf: Mapping[str, str]) -> dict[str, str]:
    """Return the part of a job's whole configuration that is safe to store and show.

    The stamp is kept whole, as redaction would corrupt it. The store redacts its fields.
    """
    filtered = _filter_keys(conf, ALLOWED_KEYS, redact_secrets)
    if LAUNCH_METADATA in conf:
        filtered[LAUNCH_METADATA] = conf[LAUNCH_METADATA][:_MAX_VALUE_LENGTH]
    return filtered


def filter_context_keys(conf: Mapping[str, str]) -> dict[str, str]:
    """Return the part of `conf` that enters the context digest of `tune`."""
    return _filter_keys(conf, CONTEXT_KEYS, redact_for_digest)


def _filter_keys(
    conf: Mapping[str, str], allowed_keys: frozenset[str], redact: Callable[[str], str]
) -> dict[str, str]:
    """Return `allowed_keys`, the variables that they refer to, and two derived keys."""
    filtered: dict[str, str] = {}
    pending_keys = [key for key in allowed_keys if key in conf]
    while pending_keys:
        key = pending_keys.pop()
        if key in filtered:
            continue
        is_secret = key not in allowed_keys and _is_secret_variable(key)
        is_too_large = len(conf[key]) > _MAX_VALUE_LENGTH or (
            key not in allowed_keys and len(filtered) > _MAX_KEY_COUNT
        )
        if is_secret or is_too_large or conf[key] == _HADOOP_MASK:
            filtered[key] = MASK
        else:
            filtered[key] = redact(conf[key])
            pending_keys += [name for name in VARIABLE.findall(filtered[key]) if name in conf]
    if any(
        ".env" in key and _ENVIRONMENT_KEY.search(key) and _JVM_VARIABLE.search(key + value)
        for key, value in conf.items()
    ):
        filtered[JVM_FLAGS_IN_ENVIRONMENT] = "true"
    if scripts := " ".join(conf.get(key, "") for key in _SCRIPT_KEYS).strip():
        code = strip_numbers(redact_for_digest(scripts[:_MAX_SCRIPT_LENGTH]))
        filtered[CODE_DIGEST] = f"{zlib.crc32(code.encode()):08x}"
    return dict(sorted(filtered.items()))


def _is_secret_variable(name: str) -> bool:
    return is_secret_name(name) or bool(re.search(_DIGEST_SECRET_NAME, name, re.IGNORECASE))
