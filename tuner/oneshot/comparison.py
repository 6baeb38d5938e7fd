"""Judges paired runs of a baseline and of some settings."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean, stdev
from typing import Any, NamedTuple

from scipy.special import stdtrit

from simulator.hadoop.failures import Failure, describe_failures
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.modelling.residual_gp import ASSUMED_NOISE
from tuner.tuning.descriptions.trial_summary import TrialSummary
from tuner.tuning.engine import get_engine
from tuner.tuning.objective import Objective
from tuner.tuning.trial import (
    Trial,
    compute_mean_memory_gb_s,
    compute_mean_runtime_s,
    compute_ratios,
)
from tuner.tuning.trial_history import is_retry_attributable

MAX_PAIR_COUNT = 100

_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


class OutputVerdict(StrEnum):
    """The values are shown in JSON."""

    EQUAL = "equal"
    DIFFERENT = "different"
    VARIES = "varies by itself"
    NOT_COMPARED = "not compared"


class Gain(NamedTuple):
    """The share that the settings saved, from the ratio of each pair."""

    mean: float
    interval: tuple[float, float]  # 95%
    required_pair_count: int | None  # for an interval above zero; None if over MAX_PAIR_COUNT

    @property
    def is_established(self) -> bool:
        return self.interval[0] > 0


@dataclass(frozen=True, kw_only=True)
class Measurement:
    output: OutputVerdict
    time_gain: Gain
    memory_gain: Gain
    objective_gain: Gain  # whichever of the two the objective minimizes
    baseline_runtime_s: float
    advised_runtime_s: float
    baseline_memory_gb_s: float
    advised_memory_gb_s: float


@dataclass(frozen=True, kw_only=True)
class Comparison:
    settings: Mapping[str, str]  # with secrets redacted
    is_made_elsewhere: bool  # for another cluster, so that the gain here proves nothing
    breakages: list[str]  # failures and changed outputs, which no further run can undo
    inconclusive_causes: list[str]
    losses: list[str]
    runs: Sequence[TrialSummary]
    measurement: Measurement | None  # None if the runs were stopped early

    @property
    def problems(self) -> list[str]:
        return self.breakages + self.inconclusive_causes + self.losses

    def to_json(self) -> dict[str, Any]:
        """Return the object that docs/tuning.md describes."""
        document = {
            "settings": self.settings,
            "made_elsewhere": self.is_made_elsewhere,
            "faults": self.problems,
            "runs": [run.to_json() for run in self.runs],
        }
        if measured := self.measurement:
            return document | {
                "output": measured.output,
                "gain": measured.time_gain.mean,
                "gain_interval": measured.time_gain.interval,
                "memory_gain": measured.memory_gain.mean,
                "memory_gain_interval": measured.memory_gain.interval,
                "gain_established": measured.objective_gain.is_established,
                "pairs_needed": measured.objective_gain.required_pair_count,
                "baseline_runtime_s": measured.baseline_runtime_s,
                "advised_runtime_s": measured.advised_runtime_s,
                "baseline_memory_gb_s": measured.baseline_memory_gb_s,
                "advised_memory_gb_s": measured.advised_memory_gb_s,
            }
        return document


def compare_trials(
    baselines: Sequence[Trial],
    advised: Sequence[Trial],
    is_made_elsewhere: bool,
    objective: Objective,
) -> Comparison:
    """Return the verdict on `advised`, whose nth run is paired with the nth of `baselines`."""
    breakages = find_breakages(baselines, advised)
    inconclusive_causes = find_inconclusive_causes(baselines, advised)
    measurement = None
    if not (breakages or inconclusive_causes):
        measurement = _measure_gains(baselines, advised, objective)
    is_judged = measurement and not is_made_elsewhere
    trials = sorted([*baselines, *advised], key=lambda trial: trial.start_ms)
    redacted = keys.redact_settings(advised[0].settings)
    return Comparison(
        settings=redacted,
        is_made_elsewhere=is_made_elsewhere,
        breakages=breakages,
        inconclusive_causes=inconclusive_causes,
        losses=_find_losses(baselines, advised, objective) if is_judged else [],
        runs=[
            TrialSummary.from_trial(replace(trial, settings=redacted if trial.settings else {}))
            for trial in trials
        ],
        measurement=measurement,
    )


def find_breakages(baselines: Sequence[Trial], advised: Sequence[Trial]) -> list[str]:
    """Return the harm that the settings did, which no further run can undo."""
    if not advised[-1].succeeded:
        causes = describe_failures(failure for trial in advised for failure in trial.failures)
        return [f"the job failed under these settings: {causes or 'no task ran'}"]
    breakages = []
    if failures := _find_caused_retries(baselines, advised):
        breakages.append(describe_failures(failures))
    # Only a second baseline tells whether the output varies by itself.
    if _compare_outputs(baselines, advised) is OutputVerdict.DIFFERENT and len(baselines) > 1:
        breakages.append("the output holds other records")
    return breakages


def find_inconclusive_causes(baselines: Sequence[Trial], advised: Sequence[Trial]) -> list[str]:
    """Return why no further run can show the settings to be valid, although they did no harm."""
    if not advised[-1].succeeded:
        return []
    causes = []
    if missing_keys := _find_unapplied_keys(advised):
        causes.append(f"not applied: {', '.join(missing_keys)}")
    if _compare_outputs(baselines, advised) is OutputVerdict.VARIES:
        causes.append("the output varies by itself, so equality is unproven")
    return causes


def _find_caused_retries(baselines: Sequence[Trial], advised: Sequence[Trial]) -> list[Failure]:
    """Return the failures of `advised` that no baseline had, and that its settings may explain."""
    engine = get_engine(baselines[0].applications[0].engine)
    settings = advised[0].settings
    names: Collection[str] = engine.parameters  # a key that is no parameter's may do anything
    if settings.keys() <= {parameter.key for parameter in engine.parameters.values()}:
        names = [name for name, parameter in engine.parameters.items() if parameter.key in settings]
    usual_failures = {failure for trial in baselines for failure in trial.failures}
    return [
        failure
        for trial in advised
        for failure in trial.failures
        if failure not in usual_failures and is_retry_attributable(engine, failure, names)
    ]


def _find_unapplied_keys(advised: Sequence[Trial]) -> list[str]:
    confs = [run.conf for trial in advised for run in trial.runs]
    return [
        key
        for key, value in keys.filter_allowed_keys(advised[0].settings).items()
        if key != PARAMETERS["maps_hint"].key  # submission overwrites it
        if any(
            keys.normalize_value(conf.get(key, "")) != keys.normalize_value(value) for conf in confs
        )
    ]


def _compare_outputs(baselines: Sequence[Trial], advised: Sequence[Trial]) -> OutputVerdict:
    reference = baselines[0].output
    if reference is None:
        return OutputVerdict.NOT_COMPARED
    for trials, verdict in ((baselines, OutputVerdict.VARIES), (advised, OutputVerdict.DIFFERENT)):
        if not all(trial.output and trial.output.has_same_records(reference) for trial in trials):
            return verdict
    return OutputVerdict.EQUAL


def _measure_gains(
    baselines: Sequence[Trial], advised: Sequence[Trial], objective: Objective
) -> Measurement:
    pairs = list(zip(baselines, advised, strict=True))
    time_gain = _estimate_gain(
        [after.active_runtime_s / before.active_runtime_s for before, after in pairs]
    )
    memory_gain = _estimate_gain(
        [after.memory_gb_s / before.memory_gb_s for before, after in pairs]
    )
    baseline_runtime_s = compute_mean_runtime_s(baselines)
    return Measurement(
        output=_compare_outputs(baselines, advised),
        time_gain=time_gain,
        memory_gain=memory_gain,
        objective_gain=time_gain if objective.is_runtime_first(baseline_runtime_s) else memory_gain,
        baseline_runtime_s=baseline_runtime_s,
        advised_runtime_s=compute_mean_runtime_s(advised),
        baseline_memory_gb_s=compute_mean_memory_gb_s(baselines),
        advised_memory_gb_s=compute_mean_memory_gb_s(advised),
    )


def _estimate_gain(ratios: Sequence[float]) -> Gain:
    log_ratios = [math.log(ratio) for ratio in ratios]
    mean = fmean(log_ratios)
    deviation = stdev(log_ratios)

    def compute_half_width(pair_count: int) -> float:
        return float(stdtrit(pair_count - 1, _UPPER_QUANTILE)) * deviation / math.sqrt(pair_count)

    def convert_to_share(log_ratio: float) -> float:
        return round(1 - math.exp(log_ratio), 3)

    half_width = compute_half_width(len(ratios))
    pair_counts = range(len(ratios), MAX_PAIR_COUNT + 1)
    return Gain(
        mean=convert_to_share(mean),
        interval=(convert_to_share(mean + half_width), convert_to_share(mean - half_width)),
        required_pair_count=next((n for n in pair_counts if compute_half_width(n) < -mean), None),
    )


def _find_losses(
    baselines: Sequence[Trial], advised: Sequence[Trial], objective: Objective
) -> list[str]:
    ratios = compute_ratios(baselines, advised)
    losses = []
    if objective.compute_gain(*ratios) < 0:
        if objective.is_runtime_first(ratios.baseline_runtime_s):
            losses.append("the settings made the job slower")
        else:
            losses.append("the settings made the job use more memory-seconds")
    if objective.deadline_s and compute_mean_runtime_s(advised) > objective.deadline_s:
        losses.append("the job misses its deadline")
    elif not objective.is_within_limit(*ratios, ASSUMED_NOISE):
        losses.append(f"they cost too much {'memory' if objective.kind == 'runtime' else 'time'}")
    return losses
