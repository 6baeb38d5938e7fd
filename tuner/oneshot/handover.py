"""Hands the result of `tune --name` to `run --name`, through the daemon's own decision code.

With the daemon's state directory, the settings are published at once. Under another account, the
daemon finds the same runs in the history by their stamps, and decides from those.
"""

import os
from collections.abc import Sequence
from dataclasses import replace

from connectors.local.clock import get_time_ms
from simulator.errors import UsageError
from tuner.oneshot.command_store import CommandStore
from tuner.oneshot.trial_runner import TrialRunner
from tuner.service.change_detection import ChangeDetector
from tuner.service.decision.context import DecisionContext, DecisionPolicy
from tuner.service.decision.dispatcher import decide_job
from tuner.store.database import Database
from tuner.store.job_repository import JobRepository
from tuner.store.properties import Property, read_property
from tuner.tuning.objective import Objective
from tuner.tuning.policy import TuningPolicy, build_unattended_policy
from tuner.tuning.trial import Trial
from tuner.wrapper.launch_journal import LaunchJournal
from tuner.wrapper.launch_metadata import OWNER_PERMISSIONS


def build_handover_policy(store: CommandStore, objective: Objective) -> TuningPolicy:
    """Return the policy under which the daemon will check the result. Raise if it never could."""
    daemon_policy = _load_daemon_policy(store.database, objective)
    for name in sorted(objective.allow - {*OWNER_PERMISSIONS, *daemon_policy.allow}):
        raise UsageError(
            f"--allow {name} does not go with --name", "Only the daemon's configuration allows it."
        )
    if objective.kind != daemon_policy.objective:
        raise UsageError(
            f"--name needs the daemon's objective, which is {daemon_policy.objective}",
            f"Pass --objective {daemon_policy.objective}, or leave out --name.",
        )
    return replace(
        build_unattended_policy(objective),
        ranges=daemon_policy.ranges,
        exclusions=JobRepository(store.database).load_exclusions(store.job_id),
    )


def hand_over(runner: TrialRunner, confirmations: Sequence[Trial], objective: Objective) -> None:
    """Have the managed job decided with `confirmations`, the runs that confirm the result."""
    store = runner.store
    for trial in confirmations:
        store.save_trial(replace(trial, is_accepted=True, needs_review=True))
    with store.defer_errors():
        policy = _load_daemon_policy(store.database, objective)
        ChangeDetector(store.database).check_policy(policy)  # so that a daemon notices its own
        jobs = JobRepository(store.database)
        jobs.request_decisions([store.job_id])
        if job := jobs.load_pending_job(store.job_id):
            context = DecisionContext(
                database=store.database,
                policy=policy,
                max_trials=0,  # only the daemon starts trials
                get_cluster=runner.get_cluster,
                list_tagged_applications=lambda tag: set(),
                now_ms=get_time_ms(),
            )
            decide_job(job, context)


def report_rejected_confirmation(runner: TrialRunner, trial: Trial) -> None:
    """Have the next `run` report `trial` as failed, because its history may not show that."""
    metadata = runner.metadata._replace(launch=trial.id, proposal=trial.proposal)
    journal = LaunchJournal(metadata.job_id)
    journal.close(metadata, journal.open(metadata, os.devnull), succeeded=False)


def _load_daemon_policy(database: Database, objective: Objective) -> DecisionPolicy:
    """Return the policy of the daemon that uses `database`, or else a default for `objective`."""
    if stored := read_property(database, Property.POLICY):
        return DecisionPolicy(**stored)
    return DecisionPolicy(objective="cost" if objective.kind == "cost" else "runtime")
