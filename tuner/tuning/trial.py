"""The run record: one execution of a command, whoever launched it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple, Self

from connectors.launch.digest import OutputDigest
from simulator.hadoop.application import ApplicationRun
from simulator.hadoop.failures import Failure
from simulator.hadoop.parameter import Settings
from simulator.hadoop.redaction import redact_secrets
from tuner.tuning.application_summary import ApplicationSummary
from tuner.tuning.engine import get_engine
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin
from tuner.wrapper.proposal import SettingsProposal

_MAX_COUNTED_QUEUE_S = 10
_MIN_RUNTIME_S = 0.1


class TrialState(StrEnum):
    """How far an execution has come. The values are stored, and shown in JSON."""

    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    TIMED_OUT = "TIMED_OUT"
    INTERRUPTED = "INTERRUPTED"


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One execution of a command, with the YARN applications that it started.

    A baseline, and a run that mrtune only observed, is a trial whose proposal has no changes.
    """

    id: str  # the launch id, or the application's id if mrtune did not launch it
    origin: Origin | None = None  # None if mrtune did not launch it
    proposal: SettingsProposal = field(default_factory=SettingsProposal)
    settings: Mapping[str, str] = field(default_factory=dict)  # the changes, as Hadoop keys
    state: TrialState = TrialState.RUNNING
    start_ms: int = 0
    end_ms: int = 0
    applications: tuple[ApplicationSummary, ...] = ()  # in the order of submission
    runs: tuple[ApplicationRun, ...] = ()  # their full records, where those were loaded

    # From the stamp.
    context: str = ""
    allow: tuple[str, ...] = ()
    verified: tuple[str, ...] = ()
    launch_note: str = ""

    # Known only to `tune` and `validate`, which watch the command itself.
    tuning_context: str = ""  # digest of the site, its nodes and the code
    output: OutputDigest | None = None
    diagnostics: str = ""
    application_ids: tuple[str, ...] = ()  # also of applications that left no history
    concludes_tuning: bool = False
    is_accepted: bool = False  # it confirms the result of `tune --name`

    # Kept by the daemon.
    needs_review: bool = False  # part of it has arrived since the job's last decision
    exit_failed: bool = False  # a later launch reported a non-zero exit code
    fails_untuned: bool = False  # the next launch failed too, without tuned settings
    note: str = ""

    @classmethod
    def from_metadata(cls, metadata: LaunchMetadata) -> Self:
        """Return the trial of the launch that `metadata` describes, with no application yet."""
        return cls(
            id=metadata.launch,
            origin=metadata.origin,
            proposal=metadata.proposal,
            context=metadata.context,
            allow=metadata.allow,
            verified=metadata.verified,
            launch_note=redact_secrets(metadata.note),
        )

    def attach_runs(self, runs: Sequence[ApplicationRun]) -> Self:
        """Return this trial with the full records `runs`, and with their summaries."""
        summaries = (get_engine(run.engine).summarize_run(run, self.changes) for run in runs)
        return replace(self, runs=tuple(runs), applications=tuple(summaries))

    @property
    def tag(self) -> str:
        """The YARN tag of its applications."""
        return f"mrtune-{self.id}"

    @property
    def changes(self) -> Settings:
        return self.proposal.changes

    @property
    def is_finished(self) -> bool:
        return self.state not in (TrialState.RUNNING, TrialState.INTERRUPTED)

    @property
    def succeeded(self) -> bool:
        return self.state is TrialState.SUCCEEDED

    @property
    def failed(self) -> bool:
        return self.state in (TrialState.FAILED, TrialState.TIMED_OUT)

    @property
    def wall_s(self) -> float:
        return (self.end_ms - self.start_ms) / 1000

    @property
    def runtime_s(self) -> float | None:
        """The sum of the applications' runtimes; None without any, or if one is unknown."""
        known = [app.runtime_s for app in self.applications if app.runtime_s is not None]
        return sum(known) if known and len(known) == len(self.applications) else None

    @property
    def active_runtime_s(self) -> float:
        """The runtime without the time in the queue, which no setting decides."""
        return max(sum(app.active_runtime_s for app in self.applications), _MIN_RUNTIME_S)

    @property
    def memory_gb_s(self) -> float:
        return sum(app.memory_gb_s for app in self.applications)

    @property
    def failures(self) -> list[Failure]:
        """One entry for each failed attempt, and for each application that failed without one."""
        return [failure for app in self.applications for failure in app.list_failures()]

    @property
    def stages(self) -> list[ApplicationSummary]:
        """The applications in an order that is the same in every trial, even if they overlap."""
        return [self.applications[index] for index in self._stage_order]

    @property
    def stage_runs(self) -> list[ApplicationRun]:
        """The full records, in the order of `stages`."""
        return [self.runs[index] for index in self._stage_order]

    @property
    def stage_signature(self) -> list[str]:
        return [stage.code_digest for stage in self.stages]

    @property
    def input_sizes(self) -> tuple[int, ...]:
        """The input bytes of each of `stages`."""
        return tuple(stage.input_bytes for stage in self.stages)

    @property
    def _stage_order(self) -> list[int]:
        indices = range(len(self.applications))
        return sorted(indices, key=lambda index: self.applications[index].code_digest)


class Ratios(NamedTuple):
    """Runtime and memory-seconds relative to the baseline's, as `Objective` takes them."""

    time: float
    memory: float
    baseline_runtime_s: float


def compute_mean_active_runtime_s(trials: Sequence[Trial]) -> float:
    return fmean(trial.active_runtime_s for trial in trials)


def compute_mean_runtime_s(trials: Sequence[Trial]) -> float:
    """Return the mean of finish minus submit, counting at most 10 s of each wait in the queue."""
    counted_queue_s = fmean(
        sum(min(app.queued_s, _MAX_COUNTED_QUEUE_S) for app in trial.applications)
        for trial in trials
    )
    return round(compute_mean_active_runtime_s(trials) + counted_queue_s, 3)


def compute_mean_memory_gb_s(trials: Sequence[Trial]) -> float:
    return round(fmean(trial.memory_gb_s for trial in trials), 3)


def compute_ratios(baselines: Sequence[Trial], trials: Sequence[Trial]) -> Ratios:
    """Return the means of `trials` relative to those of `baselines`, which had the same input."""
    return Ratios(
        compute_mean_active_runtime_s(trials) / compute_mean_active_runtime_s(baselines),
        compute_mean_memory_gb_s(trials) / compute_mean_memory_gb_s(baselines),
        compute_mean_runtime_s(baselines),
    )
