"""What a job's history tells of the program that started it, such as Hive or Oozie."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from simulator.hadoop.conf_values import Conf, get_typed_value
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.records import JobRun

# Stored instead of the keys in which Sentry names the person behind a shared account.
END_USER = "mrtune.end-user"

_SUBJECT_KEYS = ("hive.sentry.subject.name", "hive.access.subject.name")
_LAUNCHER_MAPPERS = {
    "org.apache.oozie.action.hadoop.LauncherMapper": "Oozie",
    "org.apache.hive.hcatalog.templeton.tool.LaunchMapper": "WebHCat",
}
_OOZIE_LAUNCHER_PREFIX = "oozie:launcher:"
_ALLOW_LIST_KEY = "hive.security.authorization.sqlstd.confwhitelist"
_HIVE_SERVER_MARKER_KEY = "hive.internal.ss.authz.settings.applied.marker"
_MAX_PATTERN_COUNT = 1000
_MAX_PATTERN_LENGTH = 200


def get_skip_reason(job: JobRun) -> str | None:
    """Return why `job` must not be tuned, or None for an ordinary job."""
    programs = (_LAUNCHER_MAPPERS.get(job.conf.get(key, "")) for key in keys.CODE_KEYS)
    program = next(filter(None, programs), None)
    if program or job.name.startswith(_OOZIE_LAUNCHER_PREFIX):
        return f"it is {program or 'Oozie'}'s launcher, which only waits for the real job"
    return None


def get_owner(user: str, conf: Conf) -> str:
    """Return `ann`, or `ann via hive` where HiveServer2 runs all queries as one user.

    Anyone can write another's name into a job, so the account that YARN checked stays a part.
    """
    end_user = conf.get(END_USER, user)
    return user if end_user == user else f"{end_user} via {user}"


def extract_end_user(conf: Conf) -> dict[str, str]:
    """Return the entry of a job's whole configuration that `get_owner` needs, if it has one."""
    name = next(filter(None, map(conf.get, _SUBJECT_KEYS)), "").strip()
    return {END_USER: name} if re.fullmatch(r"[\w.@/-]{1,100}", name) else {}


def get_rejected_keys(conf: Conf) -> set[str]:
    """Return the tunable keys that the HiveServer2 which ran this job lets no session set."""
    is_enforced = get_typed_value(conf, "hive.security.authorization.enabled", False)
    if not (is_enforced and _HIVE_SERVER_MARKER_KEY in conf and _ALLOW_LIST_KEY in conf):
        return set()
    # The list is a regular expression from a job, which could run for hours. Read it as wildcards.
    wildcards = conf[_ALLOW_LIST_KEY].replace("\\.", ".").replace(".*", "*").split("|")
    patterns = [pattern[:_MAX_PATTERN_LENGTH] for pattern in wildcards[:_MAX_PATTERN_COUNT]]
    tunable_keys = {parameter.key for parameter in PARAMETERS.values()}
    return {
        key for key in tunable_keys if not any(fnmatchcase(key, pattern) for pattern in patterns)
    }
