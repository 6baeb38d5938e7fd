"""Findings on failed attempts, restarts and failed runs, each with its cause and its fix."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from simulator.errors import ConfigurationError, HistoryError
from simulator.hadoop.application import FAILED, KILLED, SUCCEEDED
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import (
    Failure,
    FailureCause,
    Role,
    classify_failure,
    describe_failures,
)
from simulator.hadoop.mapreduce.limits import Limit
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.records import COMMAND_LINE, JobRun, TaskAttempt
from simulator.hadoop.redaction import get_headline
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from tuner.advice.run_groups import RunGroup
from tuner.engines.mapreduce.diagnostics.fixes import Fix, FixBuilder
from tuner.engines.mapreduce.diagnostics.unsafe_settings import find_limit_problems
from tuner.tuning.descriptions.findings import Finding, FindingKind

_MAX_FIXED_CAUSES = 3
# A job's recorded copy of these limits may be stale, so only YARN's rejection proves them.
_SCHEDULER_LIMITS = (Limit.MAX_CONTAINER, Limit.MAX_VCORES)
_REPORTED_MAXIMUM = re.compile(r"maxContainerCapability: ?<memory:([1-9]\d*), vCores:(\d+)>")


def require_complete(run: JobRun) -> None:
    """Raise HistoryError, with the cause and its fix, unless `run` did all its work."""
    if not run.complete:
        raise HistoryError(_describe_outcome(run), _build_fix(run, {}).text)


def find_failed_runs(job: RunGroup) -> Iterator[Finding]:
    if not job.failed:
        return
    run = job.failed[0]
    which = "The newest run" if run.submit_ms >= job.latest.submit_ms else "The last of them"
    fix = _build_fix(run, {})
    yield Finding(
        FindingKind.FAILED_RUNS,
        f"{job.failures} of {job.count} runs did not finish their work. "
        f"{which}, {_describe_outcome(run)}. {fix.text}".strip(),
        fix.settings,
    )


def find_retries(run: JobRun, recommended: Mapping[str, str]) -> Iterator[Finding]:
    """Yield a finding on the failed attempts of `run`, with a fix on top of `recommended`."""
    failed = [attempt for attempt in run.attempts if attempt.state == FAILED]
    if all(map(_was_killed_unexplained, failed)):
        return
    lost_s = sum(attempt.duration_s for attempt in failed)
    fix = _build_fix(run, recommended)
    yield Finding(
        FindingKind.RETRIES,
        f"{describe_failures(run.list_failures())}, after {lost_s:,.0f} s in total. {fix.text}",
        fix.settings,
    )


def find_am_restart(runs: Sequence[JobRun]) -> Iterator[Finding]:
    """Yield a finding on the first of `runs` whose ApplicationMaster was restarted."""
    if run := next((run for run in runs if run.am_attempt_count > 1), None):
        yield Finding(
            FindingKind.AM_RESTART,
            f"The ApplicationMaster of {run.job_id} was started {run.am_attempt_count} times, and "
            "the history does not say why. See `yarn applicationattempt -status`. If it ran out of "
            f"memory, raise {PARAMETERS['master_memory_mb'].key} and its -Xmx.",
        )


def find_unexplained_kills(runs: Sequence[JobRun]) -> Iterator[Finding]:
    """Yield findings on the first of `runs` that lost a container to an unexplained SIGKILL."""
    for run in runs:
        counts = Counter(task.kind for task in run.attempts if _was_killed_unexplained(task))
        for kind, count in counts.items():
            yield Finding(
                FindingKind.UNEXPLAINED_KILL,
                f"{count} {kind} attempt(s) of {run.job_id} were killed with exit code 137 and no "
                "reason, typically by the kernel's OOM killer. See the node's kernel log. If it "
                f"was, raise {PARAMETERS[f'{kind}_memory_mb'].key}.",
            )
        if counts:
            return


def _was_killed_unexplained(attempt: TaskAttempt) -> bool:
    if attempt.state == SUCCEEDED:
        return False
    return classify_failure(attempt.diagnostics) == FailureCause.KILLED


def _describe_outcome(run: JobRun) -> str:
    if run.state == SUCCEEDED and not run.list_task_failures():
        return f"{run.job_id} succeeded, but its history lacks a valid record of some tasks"
    outcome = "dropped tasks" if run.state == SUCCEEDED else f"ended {run.state}"
    failures = run.list_failures()
    if run.state == KILLED and failures == [Failure(Role.AM, FailureCause.UNKNOWN)]:
        return f"{run.job_id} {outcome}"  # by a user or an administrator, with no failure
    return f"{run.job_id} {outcome}: {describe_failures(failures)}"


def _get_diagnostics(run: JobRun, failure: Failure) -> str:
    """Return the diagnostics of the last attempt that had `failure`, or else the job's."""
    for attempt in reversed(run.attempts):
        is_match = attempt.state == FAILED and attempt.kind == failure.role
        if (
            is_match
            and attempt.diagnostics
            and classify_failure(attempt.diagnostics) == failure.cause
        ):
            return attempt.diagnostics
    return run.diagnostics


def _apply_reported_maximum(cluster: Cluster, diagnostics: str) -> Cluster:
    """Return `cluster` with the largest container that a rejection in `diagnostics` states."""
    match = _REPORTED_MAXIMUM.search(diagnostics)
    if not match:
        return cluster
    max_mb, max_vcores = map(int, match.groups())
    return replace(
        cluster,
        nodes=tuple(replace(node, memory_mb=max(node.memory_mb, max_mb)) for node in cluster.nodes),
        scheduler=replace(cluster.scheduler, maximum_mb=max_mb, maximum_vcores=max_vcores),
    )


def _build_fix(run: JobRun, recommended: Mapping[str, str]) -> Fix:
    """Return the fixes for the most frequent failures of `run`, on top of `recommended`."""
    if run.state == SUCCEEDED and not run.list_task_failures():
        return Fix("")
    try:
        cluster = _apply_reported_maximum(infer_cluster([run]), run.diagnostics)
    except ConfigurationError as error:
        return Fix(f"Correct its configuration: {error.cause}.")
    failures = [failure for failure, _ in Counter(run.list_failures()).most_common()]
    conf = {**run.conf, **recommended}
    texts = []
    settings: dict[str, str] = {}

    if not run.complete:
        was_rejected = any(cause == FailureCause.CONTAINER_TOO_LARGE for _, cause in failures)
        for problem in find_limit_problems(conf, cluster):
            if was_rejected or problem.kind not in _SCHEDULER_LIMITS:
                texts.append(problem.describe())
                settings |= problem.fix.settings
    # A violated limit explains the failure by itself.
    for failure in [] if texts else failures[:_MAX_FIXED_CAUSES]:
        diagnostics = _get_diagnostics(run, failure)
        if fix := FixBuilder({**conf, **settings}, cluster).fix_failure(failure, diagnostics):
            texts.append(fix.text)
            settings |= fix.settings
        elif headline := get_headline(diagnostics):
            texts.append(f"Diagnostics: {headline.removesuffix('.')}.")
        else:
            texts.append("Hadoop recorded no diagnostics: see `yarn logs`.")

    for key in settings:
        source = run.pinned.get(key, COMMAND_LINE)
        if source != COMMAND_LINE:
            texts.append(f"{key} is fixed ({source}), so it must be changed there.")
    return Fix(" ".join(dict.fromkeys(texts)), settings)
