"""What has been decided for one job, and what the next decision needs to know of it."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import TYPE_CHECKING, Annotated, Self

import orjson
from pydantic import PlainValidator, TypeAdapter

from simulator.hadoop.parameter import Settings
from tuner.store.records import JobOutcome, JobStatus
from tuner.tuning.cluster_capacity import ClusterCapacity
from tuner.tuning.descriptions.explanations import Reason
from tuner.wrapper.proposal import SettingsProposal

if TYPE_CHECKING:
    from tuner.tuning.result import TuningResult

_Proposal = Annotated[SettingsProposal, PlainValidator(SettingsProposal.from_json)]


@dataclass(kw_only=True)
class JobState(JobOutcome):
    """The field names are a stored format: renaming one needs a migration."""

    reasons: list[Reason] = field(default_factory=list)
    locked_keys: dict[str, list[str]] = field(default_factory=dict)  # by the text of the reason
    advised_changes: Settings = field(default_factory=dict)  # for a job that only gets advice

    # What is published. Nothing is until `serial` is set.
    context: str = ""
    serial: str = ""
    best: _Proposal = field(default_factory=SettingsProposal)
    trial: _Proposal = field(default_factory=SettingsProposal)
    trial_expires_ms: int = 0
    failures_seen: list[str] = field(default_factory=list)
    last_launch: str = ""

    # What the decision rests on.
    since_ms: int = 0  # earlier runs no longer count
    restart_reason: str = ""
    stage_signature: list[str] = field(default_factory=list)
    previous_stage_signature: list[str] = field(default_factory=list)  # before it last changed
    optional_stage_ms: int = 0  # when the job last returned to its stages from a further one
    capacity: ClusterCapacity | None = None
    decided_ms: int = 0
    converged: bool = False  # no trial is left to run
    runtime_curves: list[list[list[float]]] = field(default_factory=list)
    usual_input_bytes: float = 0
    noise: float = 0
    memory_floors: dict[str, float] = field(default_factory=dict)
    suspended_ms: int = 0  # if set, there are no settings until a run starts after this time

    # What `tune --name` has confirmed, and the permissions that equal output has justified.
    handed_over: list[Settings] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)

    def set_status(self, status: JobStatus, reason: str, needs_attention: bool = False) -> Self:
        self.status = status
        self.reason = reason
        self.needs_attention = needs_attention
        return self

    def clear_settings(self) -> Self:
        """Let the job run unchanged until the next decision."""
        self.best = SettingsProposal()
        self.trial = SettingsProposal()
        self.settings = {}
        self.reasons = []
        self.best_runtime_s = None
        self.best_memory_gb_s = None
        self.converged = False
        return self

    def record_result(self, result: TuningResult) -> None:
        self.settings = result.settings
        self.reasons = result.reasons
        self.locked_keys = result.locked_keys
        self.noise = result.noise
        self.baseline_runtime_s = result.baseline_runtime_s
        self.baseline_memory_gb_s = result.baseline_memory_gb_s
        self.best_runtime_s = result.best_runtime_s if result.settings else None
        self.best_memory_gb_s = result.best_memory_gb_s if result.settings else None

    def reset_learning(self, reason: str, since_ms: int) -> JobState:
        """Return a state that learns from scratch, from the runs that start after `since_ms`."""
        return JobState(
            context=self.context,
            serial=self.serial,
            failures_seen=self.failures_seen,
            since_ms=since_ms,
            restart_reason=reason,
            stage_signature=self.stage_signature,
        )

    def to_json(self) -> tuple[str, str]:
        """Return the outcome, which listings read, and all other fields, each as JSON text."""
        details = dict(vars(self))
        outcome = {part.name: details.pop(part.name) for part in fields(JobOutcome)}
        return _dump_json(outcome), _dump_json(details)

    @classmethod
    def from_json(cls, outcome: str, details: str) -> JobState:
        """Parse the texts of `to_json`. Raise ValueError or TypeError if they are corrupt."""
        return _get_adapter().validate_python(orjson.loads(outcome) | orjson.loads(details))


@cache
def _get_adapter() -> TypeAdapter[JobState]:
    return TypeAdapter(JobState)


def _dump_json(document: object) -> str:
    """Return JSON text, in which a named tuple is an array."""
    return orjson.dumps(document, default=tuple, option=orjson.OPT_SERIALIZE_NUMPY).decode()
