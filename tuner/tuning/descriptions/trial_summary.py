"""One run, as `tune`, `validate`, `show` and the report list it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.launch_metadata import Origin


@dataclass(frozen=True, kw_only=True)
class TrialSummary:
    """The field names are documented JSON keys. `predicted_` values are simulated."""

    job_ids: list[str]
    origin: Origin | None
    purpose: str
    settings: dict[str, str]
    state: TrialState
    started_ms: int
    input_bytes: int
    runtime_s: float | None
    predicted_runtime_s: float | None
    predicted_range_s: tuple[float, ...] | None
    memory_gb_s: float
    note: str

    @classmethod
    def from_trial(cls, trial: Trial) -> Self:
        applications = trial.applications
        predicted_s = trial.proposal.predicted_s
        start_ms = trial.start_ms
        if applications and not trial.tuning_context:
            start_ms = applications[0].submit_ms  # `trial.start_ms` may have been corrected
        return cls(
            job_ids=list(trial.application_ids) or [application.id for application in applications],
            origin=trial.origin,
            purpose=trial.proposal.purpose,
            settings=dict(trial.settings),
            state=trial.state,
            started_ms=start_ms,
            input_bytes=max(trial.input_sizes, default=0),
            runtime_s=trial.runtime_s,
            predicted_runtime_s=predicted_s[0] if predicted_s else None,
            predicted_range_s=predicted_s[1:] or None,
            memory_gb_s=round(trial.memory_gb_s, 1),
            note=trial.note or (trial.state.lower() if trial.failed else ""),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
