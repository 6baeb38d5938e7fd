"""`mrtune tune --workload`: tunes a built-in workload in the simulator, with any of the agents."""

from collections.abc import Mapping
from dataclasses import dataclass

from simulator.hadoop.mapreduce.effective_settings import render_settings
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.model import Profile
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from tuner.engines.mapreduce import rl_mrconf
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.engines.mapreduce.search import create_search_strategy
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.objective import Objective


@dataclass(frozen=True)
class SimulatedTuning:
    """The result of `tune --workload`. Its fields are the keys of `--json`."""

    settings: Mapping[str, str]  # by Hadoop key
    baseline_runtime_s: float
    best_runtime_s: float
    baseline_memory_gb_s: float
    best_memory_gb_s: float
    baseline: str  # describes the baseline's settings
    deadline_s: float | None
    simulated: bool = True
    runs: tuple[()] = ()  # A real tuning lists its runs here.


def run_simulated_tuning(workload: str, agent: str, objective: Objective) -> SimulatedTuning:
    """Tune the built-in `workload` with `agent`: "dqn", or one of RL-MRCONF's.

    RL-MRCONF's agents minimize the runtime, whatever `objective` is.
    """
    profile = build_builtin_profile(workload)
    baseline_changes: Settings
    if agent == "dqn":
        baseline_description = "Hadoop's defaults"
        baseline_changes = {}
        best_changes = _search_with_default_strategy(profile, objective)
    else:
        baseline_changes = rl_mrconf.get_changes(rl_mrconf.DEFAULT_POINT, CLUSTER.node_count)
        baseline_description = f"the paper's defaults, with {baseline_changes['reduces']} reducers"
        best_changes = _search_with_rl_mrconf(profile, agent)
    baseline = profile.predict(CLUSTER, build_batch([baseline_changes]))
    best = profile.predict(CLUSTER, build_batch([best_changes]))
    return SimulatedTuning(
        settings=render_settings(best_changes, profile.workload.conf),
        baseline_runtime_s=round(baseline.runtime_s.item(), 3),
        best_runtime_s=round(best.runtime_s.item(), 3),
        baseline_memory_gb_s=round(baseline.memory_gb_s.item(), 1),
        best_memory_gb_s=round(best.memory_gb_s.item(), 1),
        baseline=baseline_description,
        deadline_s=objective.deadline_s,
    )


def _search_with_default_strategy(profile: Profile, objective: Objective) -> Settings:
    guard = build_guard([profile.workload], CLUSTER, objective.allow)
    evaluator = CandidateEvaluator([profile], guard, objective)
    best_candidate = create_search_strategy().find_candidates(evaluator)[0]
    return evaluator.space.get_changes(evaluator.prune_candidate(best_candidate))


def _search_with_rl_mrconf(profile: Profile, agent: str) -> Settings:
    learner = rl_mrconf.create_learner(agent, seed=0)
    grid = rl_mrconf.RuntimeGrid(profile, CLUSTER)
    walk = rl_mrconf.run_search(learner, grid, rl_mrconf.DEFAULT_POINT, rl_mrconf.STEP_COUNT)
    return rl_mrconf.get_changes(walk.best_point, CLUSTER.node_count)
