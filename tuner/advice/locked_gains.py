"""What a job would gain from settings that its code, its front end or a site file fixes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import Settings
from simulator.hadoop.permissions import PERMISSIONS
from simulator.mapreduce.workload import Workload
from tuner.engines.mapreduce.explanations import list_changes
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.safety.locks import Lock

_TIE_BREAK_WEIGHT = 0.05  # of the resource that the objective does not minimize

# A part of the mapper's class name, and how that front end takes a number of reducers.
_REDUCER_COUNT_HINTS = {
    ".hive.": "In Hive, SET that key, or lower hive.exec.reducers.bytes.per.reducer; an ORDER BY "
    "or an aggregate without GROUP BY always has one reducer.",
    ".pig.": "In Pig, use PARALLEL or default_parallel.",
    ".streaming.": "In Streaming, use -numReduceTasks.",
}


class LockedGain(NamedTuple):
    """Gains are on top of the recommendation, as shares of the baseline."""

    changes: Settings
    time_gain: float
    memory_gain: float


def find_locked_gains(
    unlocked: CandidateEvaluator,
    recommended: Settings,
    locks: Mapping[str, Lock],
    is_worthwhile: Callable[[float, float], bool],
) -> list[LockedGain]:
    """Return the best worthwhile change in each dimension that `locks` close, the largest first.

    `unlocked` evaluates the job without those locks. `is_worthwhile` takes the two gains.
    """
    space = unlocked.space
    options = [option for dimension in space.dimensions.values() for option in dimension]
    actions = np.flatnonzero([not locks.keys().isdisjoint(option) for option in options])
    start = space.find_candidate(recommended)
    if start is None or not actions.size:
        return []
    candidates = space.apply_actions(np.tile(start, (len(actions), 1)), actions)
    evaluation = unlocked.evaluate(np.vstack([candidates, start]))
    times = evaluation.prediction.runtime_s / unlocked.baseline.runtime_s
    memories = evaluation.prediction.memory_gb_s / unlocked.baseline.memory_gb_s

    is_eligible = evaluation.affordable
    if unlocked.objective.is_runtime_first(unlocked.baseline.runtime_s.item()):
        # The owner decides, so a gain counts beyond the memory limit if it outweighs its cost.
        is_eligible = is_eligible | (times * memories <= times[-1] * memories[-1])
        costs = np.log(times) + _TIE_BREAK_WEIGHT * np.log(memories)
    else:
        costs = np.log(memories) + _TIE_BREAK_WEIGHT * np.log(times)
    is_eligible = is_eligible & evaluation.safe

    gains: dict[int, LockedGain] = {}
    for index in np.argsort(costs[:-1], kind="stable"):
        action = actions[index]
        time_gain = float(times[-1] - times[index])
        memory_gain = float(memories[-1] - memories[index])
        if is_eligible[index] and is_worthwhile(time_gain, memory_gain):
            gain = LockedGain(options[action], time_gain, memory_gain)
            gains.setdefault(space.action_dimension[action], gain)
    return list(gains.values())


def describe_locked_change(
    changes: Settings, locks: Mapping[str, Lock], workload: Workload, gain_text: str
) -> str:
    """Return what locks `changes`, `gain_text` on what they would save, and how to make them."""
    name = next(name for name in changes if name in locks)
    parameter = PARAMETERS[name]
    values = " and ".join(
        f"{change.key}{f' ({change.part})' if change.part else ''} "
        f"from {change.before} to {change.after}"
        for change in list_changes(changes, workload.settings)
    )
    sentences = [f"{parameter.key} is {locks[name].detail}.", f"Changing {values} {gain_text}."]
    if name == "reduces":
        classes = " ".join(workload.conf.get(key, "") for key in keys.CODE_KEYS)
        hints = (hint for part, hint in _REDUCER_COUNT_HINTS.items() if part in classes)
        sentences.append(next(hints, "In a driver, see Job.setNumReduceTasks."))
    if parameter.permission:
        sentences.append(f"It {PERMISSIONS[parameter.permission]}.")
    return " ".join(sentences)
