"""Assigns a finished application to its job and its trial, by its stamp or else by its code."""

from collections.abc import Mapping
from dataclasses import replace

import orjson

from simulator.hadoop.application import ApplicationRun
from simulator.hadoop.redaction import redact_secrets
from tuner.store.records import JobSource
from tuner.store.runs.run_writer import AssignedApplication, JobIdentity
from tuner.store.runs.trial_rows import encode_run, redact_stamp
from tuner.tuning.engine import AnyEngine, get_engine
from tuner.tuning.trial import Trial
from tuner.wrapper.launch_metadata import MAX_TEXT_LENGTH, VIA_HIVE, LaunchMetadata


def read_trusted_metadata(
    engine: AnyEngine, user: str, conf: Mapping[str, str]
) -> LaunchMetadata | None:
    """Return the stamp in `conf`, unless it names someone other than YARN's `user`.

    The end user that HiveServer2 reports is trusted only if the stamp's user ends with VIA_HIVE.
    """
    metadata = LaunchMetadata.from_text(conf.get(engine.metadata_key, ""))
    if metadata is None or metadata.user.removesuffix(VIA_HIVE) == user:
        return metadata
    is_vouched = metadata.user.endswith(VIA_HIVE) and metadata.user == engine.get_owner(user, conf)
    return metadata if is_vouched else None


def identify_managed_job(
    metadata: LaunchMetadata, application_name: str, owner: str, queue: str
) -> JobIdentity:
    name = redact_secrets(metadata.name) or application_name
    return JobIdentity(metadata.job_id, JobSource.RUN, name, owner, queue)


def assign_application(run: ApplicationRun) -> AssignedApplication:
    """Return `run` ready to be stored. Raise if it cannot be, before it can fail a whole batch."""
    engine = get_engine(run.engine)
    run = replace(run, name=run.name[:MAX_TEXT_LENGTH])
    owner = engine.get_owner(run.user, run.conf)
    failed_trial = None
    if metadata := read_trusted_metadata(engine, run.user, run.conf):
        job = identify_managed_job(metadata, run.name, owner, run.queue)
        settings = metadata.proposal.render_settings(run.conf)
        trial = replace(Trial.from_metadata(metadata), settings=settings)
        if metadata.failed:
            failed_trial = Trial.from_metadata(metadata.failed)
            failed_trial = replace(failed_trial, fails_untuned=bool(metadata.failed.fails_untuned))
    else:
        job = JobIdentity(engine.get_group_id(run), JobSource.HISTORY, run.name, owner, run.queue)
        trial = Trial(id=run.job_id)
    if stamp := run.conf.get(engine.metadata_key):
        run = replace(run, conf={**run.conf, engine.metadata_key: redact_stamp(stamp)})
    summary = engine.summarize_run(run, trial.changes)
    # orjson refuses the same integers as SQLite.
    orjson.dumps([summary.submit_ms, summary.finish_ms, summary.input_bytes, summary.task_count])
    return AssignedApplication(job, trial, summary, encode_run(run), failed_trial)
