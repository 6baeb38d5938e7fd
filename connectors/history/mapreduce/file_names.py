"""The names of history files, in which Hadoop repeats a job's main facts."""

import re
from typing import NamedTuple
from urllib.parse import unquote_plus

from connectors.history.mapreduce.timestamps import parse_timestamp
from simulator.errors import HistoryError
from simulator.hadoop.redaction import MASK, redact_secrets

HISTORY_SUFFIXES = (".jhist", ".jhist.gz")

_FILE_NAME = re.compile(
    r"(?P<job_id>job_\d+_\d+)"
    r"(?:--?\d+-(?P<user>[^-/]*)-(?P<name>[^-/]*)"
    r"-(?P<finish_ms>\d{1,13})-(?P<maps>\d{1,9})-(?P<reduces>\d{1,9})-)?"
)


class HistoryFileName(NamedTuple):
    """What a file name says. After a rename, only `job_id` may be left."""

    job_id: str
    user: str
    name: str  # redacted, and truncated by Hadoop (mapreduce.jobhistory.jobname.limit)
    finish_ms: int | None
    task_count: int  # of finished tasks


def parse_file_name(path: str) -> HistoryFileName | None:
    """Return the fields of the file name in `path`, or None if it starts with no job id."""
    match = _FILE_NAME.match(path.rpartition("/")[2])
    if not match:
        return None
    return HistoryFileName(
        job_id=match["job_id"],
        user=unquote_plus(match["user"] or ""),
        name=redact_secrets(unquote_plus(match["name"] or "")),
        finish_ms=parse_timestamp(int(match["finish_ms"] or 0)),
        task_count=int(match["maps"] or 0) + int(match["reduces"] or 0),
    )


def normalize_job_id(identifier: str) -> str:
    """Return the job id for a job id or an application id, padded as Hadoop pads it."""
    match = re.fullmatch(r"(?:job|application)_(\d{1,13})_(\d{1,10})", identifier)
    if not match:
        raise HistoryError(f"{identifier} is not a job id such as job_1700000000000_0001")
    return f"job_{match[1]}_{int(match[2]):04d}"


def get_conf_file_names(job_id: str) -> tuple[str, str]:
    return f"{job_id}_conf.xml", f"{job_id}_conf.xml.gz"


def redact_file_names(text: str) -> str:
    """Mask the job name in each history file name in `text`, if that name holds a secret."""

    def redact_match(match: re.Match[str]) -> str:
        job_name = unquote_plus(match["name"] or "")
        if redact_secrets(job_name) == job_name:
            return match[0]
        return match[0].replace(f"-{match['name']}-", f"-{MASK}-")

    return _FILE_NAME.sub(redact_match, text)
