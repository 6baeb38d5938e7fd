"""Extracts the retained part of a job's recorded configuration, and the origin of each value."""

import re
from dataclasses import replace
from typing import NamedTuple

from connectors.config.reader import Properties
from simulator.hadoop.mapreduce import front_ends, keys
from simulator.hadoop.mapreduce.records import COMMAND_LINE, FINAL, HIVE_SERVER, JOB_CODE, JobRun

_HADOOP_FILE = re.compile(r"((file|jar):.*/)?(core|hdfs|hdfs-rbf|mapred|yarn)-(default|site)\.xml")
# A call, or a resource that the program adds: a URL, a stream, or a name on its classpath.
_JOB_CODE_SOURCE = re.compile(
    r"programm?atically|because .* is deprecated|(file|jar):.*"
    r"|.*@[0-9a-f]+|[\w.-]+-(default|site)\.xml"
)


class JobConf(NamedTuple):
    """The `conf` and `pinned` fields of a JobRun."""

    values: dict[str, str]
    pinned: dict[str, str]


def extract_job_conf(recorded: Properties) -> JobConf:
    values = keys.filter_allowed_keys(recorded.values)
    pinned = dict.fromkeys(sorted(front_ends.get_rejected_keys(recorded.values)), HIVE_SERVER)
    for key in values:
        if key in recorded.values and (origin := _find_override_origin(recorded, key)):
            pinned[key] = origin
    return JobConf(values | front_ends.extract_end_user(recorded.values), pinned)


def attach_conf(run: JobRun, conf: JobConf) -> JobRun:
    return replace(run, conf=conf.values, pinned=conf.pinned)


def _find_override_origin(recorded: Properties, key: str) -> str | None:
    """Return what overrides the site files for `key`, or None if editing them reaches the job."""
    if key in recorded.finals:
        return FINAL
    # A site file may list sources of its own, which precede the file's name.
    sources = [source for source in recorded.get_sources(key) if source.split("/")[-1] != "job.xml"]
    if not sources or _HADOOP_FILE.fullmatch(sources[-1]):
        return None
    if _JOB_CODE_SOURCE.fullmatch(sources[-1]):
        return JOB_CODE
    return COMMAND_LINE  # -D, or a -conf file
