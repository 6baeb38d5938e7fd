"""Withdraws settings when something that all of them depend on has changed."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from pydantic import TypeAdapter

from simulator.hadoop.cluster import Cluster
from tuner.service.decision.context import DecisionPolicy
from tuner.service.decision.managed_job import CLUSTER_CHANGED_REASON
from tuner.store.database import Database
from tuner.store.job_repository import JobRepository
from tuner.store.job_state import JobState
from tuner.store.properties import Property, read_property, write_property
from tuner.store.records import JobSource, JobStatus
from tuner.tuning.cluster_capacity import ClusterCapacity

_POLICY_CHANGED_REASON = "Its settings are being checked under the daemon's new configuration."


class ChangeDetector:
    """Compares the policy and the cluster with those in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._jobs = JobRepository(database)
        self._previous_cluster: Cluster | None = None
        self._stable_capacity: ClusterCapacity | None = None

    def check_policy(self, policy: DecisionPolicy) -> None:
        document = json.loads(json.dumps(asdict(policy)))
        stored = read_property(self._database, Property.POLICY)
        if stored != document:
            if stored is not None:
                self._recheck_all_jobs(_POLICY_CHANGED_REASON)
            self._store(Property.POLICY, document)

    def check_cluster(self, cluster: Cluster) -> bool:
        """Return whether `cluster` is stable. After a restart the nodes return one by one."""
        previous = self._previous_cluster or cluster
        self._previous_cluster = cluster
        capacity = ClusterCapacity.from_cluster(cluster)
        if capacity.differs_from(ClusterCapacity.from_cluster(previous)):
            return False
        stored = read_property(self._database, Property.CAPACITY)
        if stored is None:
            self._store(Property.CAPACITY, capacity)
        elif capacity.differs_from(TypeAdapter(ClusterCapacity).validate_python(stored)):
            self._recheck_all_jobs(CLUSTER_CHANGED_REASON)
            self._store(Property.CAPACITY, capacity)
        elif cluster.largest_container_mb < previous.largest_container_mb:
            self._jobs.request_decisions(self._jobs.list_job_ids(JobSource.RUN))
        elif capacity != self._stable_capacity:
            self._request_affected_decisions([capacity, self._stable_capacity or capacity])
        self._stable_capacity = capacity
        return True

    def _request_affected_decisions(self, capacities: Sequence[ClusterCapacity]) -> None:
        """Request decisions for the jobs that were learned far from any of `capacities`.

        Each job was learned on a capacity of its own, so a small change can be large for it.
        """

        def select_affected(state: JobState) -> JobState | None:
            is_affected = state.capacity and any(map(state.capacity.differs_from, capacities))
            return state if is_affected else None

        job_ids = self._jobs.list_job_ids(JobSource.RUN)
        self._jobs.update_states(select_affected, job_ids, needs_decision=True)

    def _recheck_all_jobs(self, reason: str) -> None:
        def withdraw_settings(state: JobState) -> JobState:
            state.decided_ms = 0
            state.converged = False
            if state.best.changes or state.trial.changes:
                state.clear_settings().set_status(JobStatus.LEARNING, reason)
            return state

        job_ids = self._jobs.list_job_ids(JobSource.RUN, JobSource.HISTORY)
        self._jobs.update_states(withdraw_settings, job_ids, needs_decision=True)

    def _store(self, name: Property, value: object) -> None:
        with self._database.open_transaction() as connection:
            write_property(connection, name, value)
