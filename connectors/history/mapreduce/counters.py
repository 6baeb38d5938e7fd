"""Flattens counter groups by name, so that no user counter is mistaken for one of Hadoop's."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

from connectors.history.mapreduce.events import CorruptHistoryError
from simulator.hadoop.redaction import redact_secrets

_MAX_ATTEMPT_COUNTER_COUNT = 200  # Hadoop has about 25, and a few for each file system
_MAX_NAME_LENGTH = 100
_HADOOP_GROUPS = frozenset(
    f"org.apache.hadoop.mapreduce.{group}"
    for group in (
        "TaskCounter",
        "JobCounter",
        "FileSystemCounter",
        "lib.input.FileInputFormatCounter",
        "lib.output.FileOutputFormatCounter",
    )
)
# Hadoop omits a counter that it never incremented, so the file alone does not show a collision.
_HADOOP_COUNTER_NAME = re.compile(
    r"(MAP|COMBINE|REDUCE)_(INPUT|OUTPUT|SKIPPED|SHUFFLE)_(RECORDS|GROUPS|(MATERIALIZED_)?BYTES)"
    r"|SPILLED_RECORDS|SPLIT_RAW_BYTES|SHUFFLED_MAPS|FAILED_SHUFFLE|MERGED_MAP_OUTPUTS"
    r"|CPU_MILLISECONDS|GC_TIME_MILLIS|COMMITTED_HEAP_BYTES"
    r"|((MAP|REDUCE)_)?(PHYSICAL|VIRTUAL)_MEMORY_BYTES(_MAX)?"
    r"|(TOTAL_LAUNCHED|NUM_FAILED|NUM_KILLED|\w*MILLIS|\w+_LOCAL)_(MAPS|REDUCES|UBERTASKS)"
    r"|([A-Z0-9]+_)?BYTES_(READ|WRITTEN)"
)


def parse_attempt_counters(groups: list[Any]) -> dict[str, int]:
    """Return Hadoop's counters in `groups`, without the file system operation counts.

    A job can have millions of attempts, so this keeps as little of each as possible.
    """
    counters = {
        name: int(counter["value"])
        for group in groups
        if group["name"] in _HADOOP_GROUPS
        for counter in group["counts"]
        if (name := _intern_retained_name(counter["name"]))
    }
    if len(counters) > _MAX_ATTEMPT_COUNTER_COUNT:
        raise CorruptHistoryError(f"a task attempt has {len(counters):,} built-in counters")
    return counters


def parse_job_counters(groups: list[Any]) -> dict[str, int]:
    """Return Hadoop's counters in `groups`, and each user counter whose name is unique."""
    name_counts = Counter(counter["name"] for group in groups for counter in group["counts"])
    hadoop_counters = {}
    user_counters = {}
    for group in groups:
        for counter in group["counts"]:
            name = counter["name"]
            if group["name"] in _HADOOP_GROUPS:
                hadoop_counters[str(name)] = int(counter["value"])
            elif name_counts[name] == 1 and not _HADOOP_COUNTER_NAME.fullmatch(name):
                # Jobs can name counters after their data, as in one counter for each bad URL.
                user_counters[redact_secrets(name)] = int(counter["value"])
    return hadoop_counters | user_counters


@lru_cache(maxsize=1024)
def _intern_retained_name(name: str) -> str | None:
    """Return one shared string for each `name`, or None for an operation count."""
    return None if name.endswith("_OPS") or len(name) > _MAX_NAME_LENGTH else name
