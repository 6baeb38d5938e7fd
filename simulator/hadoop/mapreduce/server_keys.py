"""Keys that only a daemon reads. Hadoop accepts them on a job, and silently ignores them."""

from __future__ import annotations

import re

from simulator.hadoop.mapreduce.keys import get_canonical_key

_SLOTS_KEY = re.compile(r"mapreduce\.tasktracker\.(map|reduce)\.tasks\.maximum")
_DAEMONS_BY_PREFIX = {
    "yarn.nodemanager.": "NodeManagers",
    "yarn.scheduler.": "ResourceManager",
    "yarn.resourcemanager.": "ResourceManager",
    "mapreduce.tasktracker.": "TaskTrackers of MRv1",
    "mapred.tasktracker.": "TaskTrackers of MRv1",
    "mapreduce.jobtracker.": "JobTracker of MRv1",
    "mapred.jobtracker.": "JobTracker of MRv1",
    "dfs.namenode.": "NameNode",
    "dfs.datanode.": "DataNodes",
}
# Keys that are named after a daemon, but read by the client or the ApplicationMaster.
_READ_BY_JOBS = re.compile(
    r"address|hostname|principal|kerberos|\.ha\.|connect|cluster-id|max-attempts|app-log-dir"
    r"|aux-services|env-whitelist|staging\.root|system\.dir|split\.metainfo|socket\.write\.timeout"
)
# A part of a daemon's key, and the keys that do the same for one job.
_JOB_EQUIVALENTS = {
    "mem": "mapreduce.map.memory.mb and mapreduce.reduce.memory.mb",
    "allocation-mb": "mapreduce.map.memory.mb and mapreduce.reduce.memory.mb",
    "vcores": "mapreduce.map.cpu.vcores and mapreduce.reduce.cpu.vcores",
    "heartbeat": "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms",
    "scheduler": "mapreduce.job.queuename",
}


def get_rejection_reason(key: str) -> str | None:
    """Return why `key` has no effect on a job and what has, or None if a job may set it."""
    if slots_match := _SLOTS_KEY.fullmatch(get_canonical_key(key)):
        role = slots_match[1]
        return (
            f"{key} sets the slots of MRv1, and YARN has none, so it would do nothing. "
            f"For one job, mapreduce.{role}.memory.mb sets how many tasks fit on a node, "
            f"and mapreduce.job.running.{role}.limit caps how many run at once."
        )
    daemons = [name for prefix, name in _DAEMONS_BY_PREFIX.items() if key.startswith(prefix)]
    if not daemons or _READ_BY_JOBS.search(key):
        return None
    equivalents = [job_keys for part, job_keys in _JOB_EQUIVALENTS.items() if part in key]
    hint = f"For one job, use {equivalents[0]}." if equivalents else "It has no per-job equivalent."
    return f"{key} is read only by the {daemons[0]}, so on a job it would do nothing. {hint}"
