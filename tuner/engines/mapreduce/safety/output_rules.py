"""Which MapReduce settings can change a job's output, and how an equal output is recognized."""

from collections.abc import Collection, Sequence

from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.records import JobRun
from simulator.hadoop.parameter import ParameterKind, Settings
from simulator.hadoop.permissions import Permission
from simulator.mapreduce.calibration.workload_extraction import get_input_bytes
from tuner.engines.mapreduce.safety.locked_parameters import get_required_permission

_MAX_INPUT_RATIO = 1.02
# These decide neither the order of a key's values nor how often the combiner runs.
_ORDER_PRESERVING = {
    name
    for name, parameter in PARAMETERS.items()
    if parameter.kind in (ParameterKind.JVM_OPTION, ParameterKind.SPECULATION)
    or parameter.permission is Permission.HEARTBEAT
}


def has_same_input(run: JobRun, other: JobRun) -> bool:
    if run.counters.get("MAP_INPUT_RECORDS") == other.counters.get("MAP_INPUT_RECORDS"):
        return True
    smaller, larger = sorted((get_input_bytes(run), get_input_bytes(other)))
    return larger <= smaller * _MAX_INPUT_RATIO


def get_verifiable_permissions(baseline_runs: Sequence[JobRun]) -> set[str]:
    """Return what comparing outputs makes safe. Splits decide the files of a map-only job."""
    if baseline_runs[-1].reduces:
        return {Permission.SPILLS, Permission.SPLITS}
    return {Permission.SPILLS}


def may_change_files(
    changes: Settings, baseline_runs: Sequence[JobRun], allow: Collection[str]
) -> bool:
    """Return whether `changes` make other output files, in a way that the user has allowed."""
    used = {get_required_permission(changes, name) for name in changes}
    if used & {Permission.REDUCERS, Permission.COMBINE}:
        return True
    is_map_only = not baseline_runs[-1].reduces
    return Permission.SPLITS in used and (Permission.SPLITS in allow or is_map_only)


def find_output_suspects(changes: Settings, allow: Collection[str]) -> tuple[list[str], bool]:
    """Return the parameters to lock after `changes` gave another output.

    The flag is True for split sizes that were tried unasked, which are the likely cause.
    """
    used = {get_required_permission(changes, name) for name in changes}
    if Permission.SPLITS in used and Permission.SPLITS not in allow:
        names = [name for name in PARAMETERS if PARAMETERS[name].permission is Permission.SPLITS]
        return names, True
    if changes.keys() - _ORDER_PRESERVING:
        return [name for name in PARAMETERS if name not in _ORDER_PRESERVING], False
    return list(PARAMETERS), False
