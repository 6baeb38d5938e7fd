"""The interface between the neutral code and an execution engine such as MapReduce.

An engine is the package `tuner.engines.NAME`, whose module `engine` defines `ENGINE`. It must pass
tests/tuner/engines/test_contract.py. `Run` is its subclass of ApplicationRun.
"""

import importlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

if TYPE_CHECKING:  # listings import this module, and must not load numpy
    from connectors.config.reader import SiteConf
    from connectors.history.finished_application import FinishedApplication
    from simulator.hadoop.application import ApplicationRun
    from simulator.hadoop.cluster import Cluster
    from simulator.hadoop.failures import Failure
    from simulator.hadoop.parameter import Parameter, Settings
    from simulator.modelling.batch import Array, Batch
    from tuner.tuning.application_summary import ApplicationSummary
    from tuner.tuning.descriptions.explanations import Reason
    from tuner.tuning.descriptions.findings import Finding
    from tuner.tuning.descriptions.run_details import RunDetails
    from tuner.tuning.evaluator import CandidateEvaluator
    from tuner.tuning.objective import Objective
    from tuner.tuning.safety.guard import Guard, Ranges
    from tuner.tuning.safety.locks import Lock
    from tuner.tuning.search_strategy import SearchStrategy

ENGINE_NAMES = ("mapreduce",)

type Conf = Mapping[str, str]


class Prediction(Protocol):
    """One value for each row of a batch of settings."""

    @property
    def runtime_s(self) -> Array: ...

    @property
    def memory_gb_s(self) -> Array: ...


class SimulatedStage(Protocol):
    """One application under a batch of settings. The engine's feature builder reads the rest."""

    @property
    def prediction(self) -> Prediction: ...


class PerformanceModel(Protocol):
    """A simulator that has been fitted to the runs of one application."""

    @property
    def baseline_settings(self) -> Settings: ...

    @property
    def noise(self) -> float:
        """The standard deviation of the log runtime between identical runs."""

    def scale_input(self, input_bytes: float) -> Self: ...

    def predict(self, cluster: Cluster, changes: Batch) -> Prediction: ...

    def simulate(self, cluster: Cluster, flow: Any) -> SimulatedStage:
        """Return the timing of `flow`, an item of `Guard.compute_dataflows`."""

    def estimate_uncertainty(self, cluster: Cluster, changes: Batch) -> Array:
        """Return the standard deviation of a real run's log runtime around its prediction."""


class HistoryPoller(Protocol):
    def poll_finished_applications(self, since_ms: int) -> Iterable[FinishedApplication]:
        """Yield the applications that have finished since `since_ms`, some of them repeatedly."""


class Advice(NamedTuple):
    """Settings from history alone. All `predicted_` and `saving_` values are simulated."""

    settings: dict[str, str]
    required_permissions: Mapping[str, str]  # by key, for settings that nothing has verified
    reasons: list[Reason]
    locked_keys: dict[str, list[str]]
    baseline_runtime_s: float
    baseline_memory_gb_s: float
    predicted_runtime_s: float
    predicted_memory_gb_s: float
    saving_s: float
    saving_gb_s: float
    model: PerformanceModel  # of the latest successful run


class RunReader[Run: ApplicationRun](Protocol):
    """How an engine's runs are found, stored and described."""

    name: str  # equal to `Run.engine`
    yarn_application_type: str
    metadata_key: str  # the configuration key that carries the stamp

    def create_poller(self, site: SiteConf) -> HistoryPoller: ...

    def deserialize_run(self, stored: Mapping[str, Any]) -> Run:
        """Return the run whose `to_json` gave `stored`."""

    def summarize_run(self, run: Run, changes: Settings) -> ApplicationSummary:
        """Return the summary of `run`, which was launched with `changes`."""

    def get_owner(self, user: str, conf: Conf) -> str:
        """Return `user`, or `PERSON via USER` where a server runs everyone's jobs as `user`."""

    def get_group_id(self, run: Run) -> str:
        """Return an id that is equal for the recurring runs of one job that has no stamp."""

    def get_skip_reason(self, run: Run) -> str | None:
        """Return why no setting should be chosen for `run`, or None for an ordinary one."""

    def measure_load(self, runs: Sequence[Run], cluster: Cluster) -> tuple[float, float, float]:
        """Return how other tenants may have slowed one trial's `runs`.

        The values are the seconds spent waiting for containers, the cores that a task got (up to
        one), and the cores that the tasks on one host got together.
        """

    def describe_run(self, run: Run) -> RunDetails: ...

    def diagnose_run(self, run: Run) -> list[Finding]:
        """Return the problems that the history shows without a model."""


class SettingsRules[Run: ApplicationRun](Protocol):
    """An engine's parameters: their keys, and what they can do to a job and its output."""

    parameters: Mapping[str, Parameter]

    def get_effective_settings(self, conf: Conf) -> dict[str, Any]: ...

    def render_settings(self, changes: Settings, conf: Conf) -> dict[str, str]:
        """Return the fewest configuration keys that make `changes` to `conf`."""

    def pin_changes(self, changes: Settings, conf: Conf) -> dict[str, Any]:
        """Return `changes` with each value that would otherwise follow them, for `run`."""

    def group_locked_keys(self, locks: Mapping[str, Lock]) -> dict[str, list[str]]:
        """Return the keys that users can set among the locked parameters, by the lock's detail."""

    def get_suspect_parameters(self, failure: Failure) -> set[str]: ...

    def get_timeout_failure(self) -> Failure:
        """Return the failure that stands for a trial that was killed for its slowness."""

    def find_server_locks(self, runs: Sequence[Run]) -> dict[str, Lock]:
        """Return the parameters that `run` cannot set, because a server submits these runs."""

    def has_same_input(self, run: Run, other: Run) -> bool: ...

    def get_verifiable_permissions(self, baseline_runs: Sequence[Run]) -> set[str]:
        """Return the permissions that are safe to use unasked while outputs are compared."""

    def may_change_files(
        self, changes: Settings, baseline_runs: Sequence[Run], allow: Collection[str]
    ) -> bool:
        """Return whether `allow` lets `changes` spread the same records over other files."""

    def find_output_suspects(
        self, changes: Settings, allow: Collection[str]
    ) -> tuple[list[str], bool]:
        """Return the parameters to lock after `changes` gave another output.

        The flag is True if they explain it so well that the baseline need not be repeated.
        """


class Modeller[Run: ApplicationRun, Model: PerformanceModel](Protocol):
    """An engine's simulator, guard and search."""

    def has_tunable_work(self, run: Run) -> bool:
        """Return False for an application that takes the same time under any settings."""

    def infer_cluster(self, runs: Sequence[Run]) -> Cluster:
        """Return the cluster as `runs` show it, for when YARN cannot be asked."""

    def fit_model(self, runs: Sequence[Run], cluster: Cluster) -> Model:
        """Return the model of `runs[0]`, corrected by the other runs of the same stage."""

    def build_guard(
        self,
        models: Sequence[Model],
        cluster: Cluster,
        allow: Collection[str] = (),
        locks: Mapping[str, Lock] | None = None,
        ranges: Ranges | None = None,
        tried: Sequence[Settings] = (),
    ) -> Guard[Any]:
        """Return the guard of a command whose stages are `models`."""

    def create_search_strategy(self) -> SearchStrategy: ...

    def explain_candidate(
        self, evaluator: CandidateEvaluator, candidate: Array, baseline_runs: Sequence[Run]
    ) -> list[Reason]: ...

    def recommend_settings(
        self,
        runs: Sequence[Run],
        totals: tuple[float, float],
        cluster: Cluster,
        objective: Objective,
    ) -> Advice:
        """Return advice for a job whose stored runs took `totals`, in seconds and GB-seconds."""


class Engine[Run: ApplicationRun, Model: PerformanceModel](
    RunReader[Run], SettingsRules[Run], Modeller[Run, Model], Protocol
):
    """All that the loop, the store, the daemon and the report need of an engine."""


type AnyEngine = Engine[Any, Any]


def get_engine(name: str) -> AnyEngine:
    """Return the engine `name`, which is imported on first use. Raise KeyError if unknown."""
    if name not in ENGINE_NAMES:
        raise KeyError(name)
    engine: AnyEngine = importlib.import_module(f"tuner.engines.{name}.engine").ENGINE
    return engine


def parse_stored_run(engine_name: str, stored: Mapping[str, Any]) -> ApplicationRun:
    """Return the run of the engine `engine_name` whose `to_json` gave `stored`."""
    run: ApplicationRun = get_engine(engine_name).deserialize_run(stored)
    return run
