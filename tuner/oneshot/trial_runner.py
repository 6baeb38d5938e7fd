"""Runs one proposal on the real cluster, and stores the outcome whatever happens."""

import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest
from time import monotonic

from connectors import launch
from connectors.config.reader import SiteConf
from connectors.local.clock import get_time_ms
from connectors.yarn import Yarn
from simulator.errors import HistoryError, JobFailedError, NoJobError, UsageError
from simulator.hadoop.mapreduce import keys
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from tuner.engines.mapreduce.diagnostics.failures import require_complete
from tuner.oneshot.command_store import CommandStore, open_command_store
from tuner.oneshot.identity import compute_tuning_context
from tuner.tuning.objective import Objective
from tuner.tuning.state import ClusterLookup
from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin
from tuner.wrapper.proposal import Purpose, SettingsProposal
from tuner.wrapper.settings_selection import build_launch_metadata

# A trial is killed after this multiple of the baseline's time, plus the margin.
_TIMEOUT_FACTOR = 3
_TIMEOUT_MARGIN_S = 120

type ProgressReporter = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class CommandRequest:
    """What `tune` and `validate` take from the command line."""

    command: Sequence[str]
    objective: Objective
    scratch_path: str | None = None
    is_repeatable: bool = False
    name: str = ""  # of the managed job that gets the result


@dataclass(frozen=True, kw_only=True)
class TrialRunner:
    command: Sequence[str]
    site: SiteConf
    store: CommandStore
    get_cluster: ClusterLookup
    output_directory: launch.OutputDirectory | None
    tuning_context: str
    metadata: LaunchMetadata  # the stamp, apart from what differs between launches

    def load_trials(self) -> list[Trial]:
        """Return the stored runs of `tune` that still count. Kill what a crash left running."""
        stored = self.store.list_trials()
        if stored and not stored[-1].is_finished:
            launch.kill_tagged_launch(self.site, stored[-1].tag)
            self.store.save_trial(replace(stored[-1], state=TrialState.INTERRUPTED))
        since_ms = self.store.load_state().since_ms
        current = [
            trial
            for trial in stored
            if trial.origin is Origin.TUNE and trial.tuning_context == self.tuning_context
            if trial.is_finished and trial.start_ms >= since_ms
        ]
        counted = []
        for trial, following in zip_longest(current, current[1:]):
            # A failure was the command's own if the baseline that it prompted failed too.
            is_own_failure = _is_failed_baseline(trial) or (
                following and _is_failed_baseline(following) and not trial.concludes_tuning
            )
            if trial.succeeded or not is_own_failure:
                counted.append(trial)
        return self.store.load_runs(counted)

    def run_trial(
        self,
        proposal: SettingsProposal,
        settings: Mapping[str, str],
        earlier_trials: Sequence[Trial],
        verified: Collection[str] = (),
    ) -> Trial:
        """Run the command with `settings`. A failed baseline raises, and no other failure does."""
        metadata = self.metadata._replace(
            launch=secrets.token_hex(8), proposal=proposal, verified=tuple(sorted(verified))
        )
        start_ms, start_s = get_time_ms(), monotonic()
        trial = replace(
            Trial.from_metadata(metadata),
            settings=settings,
            start_ms=start_ms,
            end_ms=start_ms,
            tuning_context=self.tuning_context,
        )
        self.store.save_trial(trial)  # first, so that a crash leaves the tag to clean up by
        trial = replace(trial, state=TrialState.INTERRUPTED)
        directory = self.output_directory
        try:
            with directory.allocate_path() if directory else nullcontext("") as output_path:
                result = launch.launch_command(
                    self.site,
                    launch.substitute_output(self.command, output_path),
                    {**settings, keys.LAUNCH_METADATA: metadata.to_text()},
                    trial.tag,
                    _compute_timeout_s(proposal, earlier_trials),
                )
                trial = replace(
                    trial.attach_runs(result.jobs),
                    application_ids=tuple(result.job_ids),
                    diagnostics=result.diagnostics,
                    end_ms=start_ms + round(1000 * (monotonic() - start_s)),
                )
                try:
                    _check_launch(result, proposal.purpose == Purpose.BASELINE)
                    output = directory.compute_digest(output_path) if directory else None
                    trial = replace(trial, state=TrialState.SUCCEEDED, output=output)
                except JobFailedError, NoJobError, UsageError:
                    state = TrialState.TIMED_OUT if result.timed_out else TrialState.FAILED
                    trial = replace(trial, state=state)
                    if proposal.purpose == Purpose.BASELINE:
                        raise
        finally:
            self.store.save_trial(trial)
        return trial


@contextmanager
def open_runner(request: CommandRequest, origin: Origin) -> Iterator[TrialRunner]:
    """Check `request`, and yield its runner. No other process can run the command meanwhile."""
    command = request.command
    launch.check_repeatable(command, request.is_repeatable)
    launch.check_job_keys(command)
    site = launch.load_command_site(command)
    get_cluster = cache(Yarn(site).fetch_cluster)
    tuning_context = compute_tuning_context(command, site, get_cluster(None))
    with launch.exit_on_termination(), open_command_store(command, site) as store:
        name = request.name or store.command_id
        metadata = build_launch_metadata(command, name, sorted(request.objective.allow), site)
        if request.name:
            store.job_id = metadata.job_id
            store.job_name = metadata.name
            tuning_context += metadata.context  # the daemon counts runs of one context only
        else:
            metadata = metadata._replace(name="")
        if origin is Origin.VALIDATE:
            store.use_last_tuned_job()
        output_directory = None
        if launch.has_output(command):
            output_directory = launch.OutputDirectory(site, request.scratch_path, store.command_id)
        yield TrialRunner(
            command=command,
            site=site,
            store=store,
            get_cluster=get_cluster,
            output_directory=output_directory,
            tuning_context=tuning_context,
            metadata=metadata._replace(origin=origin),
        )


def describe_outcome(trial: Trial) -> str:
    """Return a progress message on a finished trial."""
    if trial.succeeded:
        return f"It took {trial.runtime_s:.1f} s and {trial.memory_gb_s:.0f} GB-s (measured)"
    outcome = (
        "It timed out, and was killed." if trial.state is TrialState.TIMED_OUT else "It failed."
    )
    return f"{outcome} {trial.diagnostics[:300]}"


def _compute_timeout_s(proposal: SettingsProposal, earlier_trials: Sequence[Trial]) -> float | None:
    if proposal.purpose == Purpose.BASELINE:
        return None
    baseline = [trial for trial in earlier_trials if trial.proposal.purpose == Purpose.BASELINE][-1]
    predicted_s = proposal.predicted_s[0] if proposal.predicted_s else 0
    planned_extra_s = max(predicted_s - (baseline.runtime_s or 0), 0)
    return _TIMEOUT_FACTOR * (baseline.wall_s + planned_extra_s) + _TIMEOUT_MARGIN_S


def _is_failed_baseline(trial: Trial) -> bool:
    return trial.proposal.purpose == Purpose.BASELINE and not trial.succeeded


def _diagnose_failed_job(result: launch.LaunchResult) -> str:
    """Return the cause and the fix for the first incomplete job; empty if there is none."""
    try:
        for job in result.jobs:
            require_complete(job)
    except HistoryError as error:
        return str(error)
    return ""


def _check_launch(result: launch.LaunchResult, is_baseline: bool) -> None:
    """Raise unless the command succeeded and left histories that can be learned from."""
    if not (result.succeeded and all(job.complete for job in result.jobs)):
        code = result.exit_code
        outcome = f"exited with {code}" if code else "had a job fail or drop tasks"
        diagnosis = _diagnose_failed_job(result) if is_baseline else ""
        detail = "\n".join(filter(None, (result.diagnostics, result.tail, diagnosis)))
        raise JobFailedError(f"the command {outcome}, with no setting changed:\n{detail}".strip())
    if result.other_engines and not result.job_ids:
        engines = " and ".join(result.other_engines)
        raise NoJobError(f"the command runs on {engines}, and mrtune tunes only MapReduce")
    if not result.job_ids:
        raise NoJobError(
            "the command succeeded but started no MapReduce job on this cluster",
            "Check that mapreduce.framework.name is yarn, and that it has work to do.",
        )
    if result.without_history:
        raise HistoryError(result.diagnostics)
    for job in result.jobs:
        if not job.conf:
            raise HistoryError(f"the history of {job.job_id} has no configuration")
    if is_baseline:
        for job in [job for job in result.jobs if job.maps] or result.jobs:
            extract_workload([job])  # raises if there is nothing to model
