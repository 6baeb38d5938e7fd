"""The data that the pages show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tuner.tuning.descriptions.explanations import Reason
from tuner.tuning.descriptions.run_details import RunDetails


@dataclass(frozen=True)
class RunMetrics:
    runtime_s: float
    memory_gb_s: float | None
    simulated: bool = False
    range_s: Sequence[float] = ()  # the ends of a simulated runtime's 80% range


@dataclass(frozen=True)
class Forecast:
    """A simulated run of one application. The simulator models task stages, not single tasks."""

    runtime_s: float
    range_s: Sequence[float]
    elapsed_s_by_stage: Mapping[str, float]  # as `RunDetails.compute_elapsed_s_by_stage` returns


@dataclass(frozen=True, kw_only=True)
class RunRow:
    """One run of a command, in the list of runs."""

    number: int
    purpose: str
    state: str | None  # None for a run that is only predicted
    tuned: bool = False
    application_ids: Sequence[str] = ()
    runtime_s: float | None = None
    memory_gb_s: float | None = None
    input_bytes: int | None = None
    predicted_runtime_s: float | None = None
    predicted_range_s: Sequence[float] | None = None
    note: str = ""

    @property
    def failed(self) -> bool:
        return self.state not in ("SUCCEEDED", None)


@dataclass(frozen=True)
class Alert:
    """A finding or a status that needs the operator's attention."""

    kind: str
    text: str
    is_failure: bool = False  # listed first
    stage_name: str = ""  # the application that it concerns, in a pipeline


@dataclass(frozen=True)
class PermissionGain:
    """What `--allow name` would save, by the simulator."""

    name: str
    description: str  # completes the sentence "It ..."
    saving_s: float
    saving_gb_s: float


@dataclass(frozen=True, kw_only=True)
class JobReport:
    """A job's page. `before`, `after` and `failed` each hold the applications of one run."""

    id: str
    name: str
    status: str
    summary: str  # backticks mark commands
    run_count: int
    baseline: RunMetrics | None = None
    best: RunMetrics | None = None
    scaled_to_input: bool = False  # `baseline` and `best` were scaled to one input size
    before: Sequence[RunDetails] = ()
    after: Sequence[RunDetails] = ()
    forecast: Forecast | None = None  # instead of `after`
    failed: Sequence[RunDetails] = ()  # of the newest run that failed
    runs: Sequence[RunRow] = ()  # oldest first
    settings: Mapping[str, str] = field(default_factory=dict)
    settings_warning: str = ""  # such as a permission that they need
    settings_instruction: str = (
        "Put them before the job's own arguments (in a script, on each line that starts a job), "
        "in place of any `-D` for the same key."
    )
    reasons: Sequence[Reason] = ()
    alerts: Sequence[Alert] = ()
    permission_gains: Sequence[PermissionGain] = ()
    locked_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by reason


@dataclass(frozen=True)
class Savings:
    runtime_s: float = 0
    memory_gb_s: float = 0


@dataclass(frozen=True, kw_only=True)
class OverviewRow:
    """One job in the overview. A pipeline is one job."""

    id: str
    name: str
    user: str
    queue: str
    status: str
    status_reason: str = ""
    run_count: int
    stage_names: Sequence[str] = ()  # of its applications; shown if there are several
    baseline_runtime_s: float | None = None
    tuned_runtime_s: float | None = None  # measured
    predicted_runtime_s: float | None = None
    measured_savings: Savings = Savings()  # by tuned settings, over all runs
    simulated_savings: Savings = Savings()  # that advice would have made, over all runs
    settings: Mapping[str, str] = field(default_factory=dict)
    settings_warning: str = ""  # such as a permission that they need
    alerts: Sequence[Alert] = ()
