"""A finished application that a poller has listed, and the functions that read it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from simulator.hadoop.application import ApplicationRun


class FinishedApplication(NamedTuple):
    """A listed application whose history has not been read yet."""

    job_id: str
    finish_ms: int
    task_count: int
    user: str  # from the file name or the REST listing; empty if the file was renamed
    name: str  # likewise, redacted, and truncated by Hadoop
    read: Callable[[], ApplicationRun]
    # Returns the run's conf without reading the history; empty if its file is missing.
    read_conf: Callable[[], Mapping[str, str]]
    from_file: bool = True
    owner: str = ""  # of the history file
