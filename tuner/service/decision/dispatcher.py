"""Makes and stores one job's decision. A job that cannot be decided holds up no other."""

import logging
from copy import deepcopy

from simulator.errors import ClusterError, HistoryError
from simulator.hadoop.redaction import redact_secrets
from tuner.service.decision.advisory_job import decide_advisory_job
from tuner.service.decision.context import DecisionContext
from tuner.service.decision.managed_job import decide_managed_job
from tuner.service.decision.trial_selection import RECENT_RUN_COUNT
from tuner.store.database import DatabaseError
from tuner.store.job_repository import Decision, JobRepository, PendingJob
from tuner.store.publishing.publisher import PublishingError
from tuner.store.records import JobSource, JobStatus
from tuner.store.runs.run_repository import RunRepository

logger = logging.getLogger("mrtune")


def decide_job(job: PendingJob, context: DecisionContext) -> None:
    """Decide and publish. If the cluster or the disk fails, raise and leave the job pending."""
    jobs = JobRepository(context.database)
    decide = decide_managed_job if job.source is JobSource.RUN else decide_advisory_job
    try:
        jobs.save_decision(job, decide(deepcopy(job), context))
    except ClusterError, DatabaseError, PublishingError:
        raise
    except Exception as error:
        if not isinstance(error, HistoryError):
            logger.exception("Cannot decide on %s", job.id)
        reason = f"It keeps its baseline settings: {redact_secrets(str(error))}."
        state = job.state.clear_settings().set_status(JobStatus.ERROR, reason, needs_attention=True)
        trials = RunRepository(context.database).list_retained_trials(job.id)
        evicted_ids = [trial.id for trial in trials[:-RECENT_RUN_COUNT]]
        jobs.save_decision(job, Decision(state, evicted_trial_ids=evicted_ids))
