"""The random MapReduce commands on which the DQN is pre-trained and benchmarked."""

import numpy as np

from simulator.hadoop.permissions import PERMISSIONS
from simulator.mapreduce.workloads.synthetic import draw_command
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.objective import Objective

COST_OBJECTIVE_SHARE = 0.2
DEADLINE_OBJECTIVE_SHARE = 0.1


def draw_problem(rng: np.random.Generator) -> CandidateEvaluator:
    """Return the evaluator of a tunable command, with random permissions and a random objective."""
    while True:
        profiles, cluster = draw_command(rng)
        grant_probability = rng.choice([0, 0.5, 0.5, 1])
        allow = frozenset(name for name in PERMISSIONS if rng.random() < grant_probability)
        guard = build_guard([profile.workload for profile in profiles], cluster, allow)
        evaluator = CandidateEvaluator(profiles, guard, Objective(allow))
        objective_draw = rng.random()
        if objective_draw < COST_OBJECTIVE_SHARE:
            evaluator.objective = Objective(allow, "cost")
        elif objective_draw < COST_OBJECTIVE_SHARE + DEADLINE_OBJECTIVE_SHARE:
            deadline_s = evaluator.baseline.runtime_s.item() * rng.uniform(0.7, 2)
            evaluator.objective = Objective(allow, "deadline", deadline_s)
        if evaluator.space.dimensions:
            return evaluator
