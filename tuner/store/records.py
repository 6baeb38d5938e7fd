"""A stored job, as `jobs`, `show`, `export`, the report and the metrics all see it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class JobSource(StrEnum):
    """How mrtune knows a job. The values are stored, and shown in JSON."""

    TUNE = "tune"  # from `tune` or `validate` without --name
    RUN = "run"  # managed by the daemon, through `run`
    HISTORY = "history"  # only observed, so it gets advice


class JobStatus(StrEnum):
    """The values are stored, documented in docs/service.md, and used as metric labels."""

    NEW = "new"
    LEARNING = "learning"
    WAITING = "waiting"
    TUNED = "tuned"
    NO_GAIN = "no gain"
    NOT_APPLIED = "not applied"
    ADVICE = "advice"
    FINE = "fine"
    ADOPTED = "adopted"
    FAILING = "failing"
    PAUSED = "paused"
    EXCLUDED = "excluded"
    NOT_TUNABLE = "left alone"
    ERROR = "set aside"
    UNFINISHED = "unfinished"
    VALIDATED = "validated"


@dataclass(kw_only=True)
class JobOutcome:
    """The latest decision on a job. The field names are stored, and are documented JSON keys."""

    status: JobStatus = JobStatus.NEW
    reason: str = "Its runs have been read, and the first decision is pending."
    needs_attention: bool = False
    settings: dict[str, str] = field(default_factory=dict)  # the confirmed best, or the advice
    required_permissions: dict[str, str] = field(default_factory=dict)  # of the advice, by key
    measured: bool = True  # False if the `best_` values are simulated
    baseline_runtime_s: float | None = None
    best_runtime_s: float | None = None  # for the baseline's input
    baseline_memory_gb_s: float | None = None
    best_memory_gb_s: float | None = None
    saved_s: float = 0  # over the stored runs, each against an untuned run of its input size
    saved_gb_s: float = 0
    possible_s: float = 0  # what the advice would have saved over those runs; simulated
    possible_gb_s: float = 0


@dataclass(kw_only=True)
class JobSummary(JobOutcome):
    """A job's identity and outcome. A skipped history is listed as a job with no user."""

    id: str
    name: str = ""
    user: str = ""
    queue: str = ""
    source: JobSource = JobSource.HISTORY
    run_count: int = 0
    last_ms: int = 0

    @property
    def is_skipped_history(self) -> bool:
        return not self.user

    def to_json(self) -> dict[str, Any]:
        """Return the object that `mrtune jobs --json` prints."""
        document = dict(vars(self))
        document["runs"] = document.pop("run_count")
        return document


class LoggedDecision(NamedTuple):
    """One change of a job's status, reason or settings."""

    time_ms: int
    status: str
    reason: str
    settings: dict[str, str]
