"""What a decision may consult: the operator's policy, the stored runs, the cluster and the time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tuner.store.database import Database
from tuner.tuning.objective import Objective
from tuner.tuning.state import ClusterLookup


@dataclass(frozen=True, kw_only=True)
class DecisionPolicy:
    """The part of the daemon's configuration that decides which settings a job may have.

    The daemon stores it by these field names, so that `tune --name` follows it too.
    """

    objective: Literal["runtime", "cost"] = "runtime"
    allow: Sequence[str] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    exclude_users: Sequence[str] = ()
    exclude_queues: Sequence[str] = ()

    def build_objective(self, also_allowed: Collection[str] = ()) -> Objective:
        return Objective(frozenset({*self.allow, *also_allowed}), self.objective)

    def get_exclusion_reason(self, user: str, queue: str) -> str | None:
        if set(user.split(" via ")) & set(self.exclude_users):
            return f"The configuration excludes the user {user}."
        queue_path = f".root.{queue.removeprefix('root.')}."
        if any(f".{name}." in queue_path for name in self.exclude_queues):
            return f"The configuration excludes the queue {queue}."
        return None


@dataclass(frozen=True, kw_only=True)
class DecisionContext:
    database: Database
    policy: DecisionPolicy
    max_trials: int
    get_cluster: ClusterLookup
    list_tagged_applications: Callable[[str], set[str]]  # ids that YARN knows, finished or not
    now_ms: int
