"""How much risk a tuning may take, as data. A watched tuning and the daemon differ only here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from simulator.hadoop.failures import Failure
from simulator.hadoop.parameter import Parameter, ParameterKind, Settings
from tuner.tuning.objective import Objective
from tuner.tuning.safety.guard import SHRINK_HEADROOM, Ranges

SHRINK_PERMISSION = "shrink"
MAX_INPUT_GROWTH = 1.5  # that settings must tolerate without a new decision

_Z_5_PERCENT = 1.645
_Z_1_PERCENT = 2.33
_INPUT_SURGE = 3


class FailedChanges(NamedTuple):
    """Changes that were in force when a failure occurred."""

    changes: Settings
    failure: Failure


@dataclass(frozen=True, kw_only=True)
class TuningPolicy:
    """The defaults suit `tune`, whose runs all have the same input and are watched."""

    slowdown_z: float = _Z_5_PERCENT  # bounds the risk that a trial runs 20% longer
    input_varies: bool = False  # compare each run with a simulated untuned run of its input
    input_surge: float = 1  # settings must be safe at this multiple of the input
    peak_input_bytes: float = 0  # and at this size
    recent_input_sizes: Sequence[Sequence[int]] = ()  # by stage; the baseline's if empty
    tries_partial_steps: bool = False  # where the best candidate is too risky as a whole
    is_unattended: bool = False  # `run` applies the settings, and memory has floors
    allows_shrinking: bool = True
    peak_memory_mb: Mapping[str, float] = field(default_factory=dict)  # of earlier runs
    ranges: Ranges = field(default_factory=dict)  # the operator's
    exclusions: Sequence[FailedChanges] = ()  # from failures before the trials at hand

    def compute_memory_floors(self, parameters: Mapping[str, Parameter]) -> dict[str, float]:
        """Return the size down to which each container or heap may shrink. Others may not."""
        if not self.allows_shrinking:
            return {}
        return {
            name: peak_mb * (1 if parameters[name].kind is ParameterKind.HEAP else SHRINK_HEADROOM)
            for name, peak_mb in self.peak_memory_mb.items()
        }


def build_unattended_policy(objective: Objective) -> TuningPolicy:
    """Return the policy for settings that `run` will apply to inputs that nobody has seen."""
    return TuningPolicy(
        slowdown_z=_Z_1_PERCENT,
        input_varies=True,
        input_surge=_INPUT_SURGE,
        tries_partial_steps=True,
        is_unattended=True,
        allows_shrinking=objective.kind != "runtime" or SHRINK_PERMISSION in objective.allow,
    )
